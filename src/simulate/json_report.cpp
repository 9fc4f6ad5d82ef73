#include "simulate/output.hpp"

#include <boost/json/serialize.hpp>
#include <boost/json/value_from.hpp>

#include "logs/timestamp.hpp"

namespace penstock::simulate {
namespace {

namespace json = boost::json;

json::object object_of(const LimitReport& limit) {
  json::object object{{"name", limit.name},
                      {"description", limit.description},
                      {"algorithm", limit.algorithm},
                      {"dry_run", limit.dry_run},
                      {"replayed", limit.missing_fields.empty()}};
  object["lacks"] = json::value_from(limit.missing_fields);
  object["notes"] = json::value_from(limit.notes);
  if (!limit.missing_fields.empty()) return object;

  object["requests"] = limit.requests;
  object["refused"] = limit.refused;
  object["callers_refused"] = limit.callers;
  object["callers_exact"] = limit.callers_are_exact;
  json::array& callers = object["most_refused"].emplace_array();
  for (const auto& [who, refused] : limit.most_refused) {
    callers.emplace_back(json::object{{"who", who}, {"refused", refused}});
  }
  if (limit.comparisons.empty()) return object;
  json::object& compared = object["compare"].emplace_object();
  for (const auto& [algorithm, refused, count] : limit.comparisons) {
    compared[algorithm] = json::object{{"refused", refused}, {"callers_refused", count}};
  }
  return object;
}

json::object object_of(logs::SkipReason reason, const logs::SkippedLines& skipped) {
  json::object object{{"reason", describe(reason)}, {"count", skipped.count}};
  json::array& samples = object["samples"].emplace_array();
  for (const auto& [location, start] : skipped.samples) {
    samples.emplace_back(json::object{{"place", location}, {"start", start}});
  }
  return object;
}

}  // namespace

std::string to_json(const Report& report) {
  const Totals& totals = report.totals;
  const std::string time_format = "%Y-%m-%dT%H:%M:%E3SZ";
  json::object object{{"lines", report.lines},
                      {"requests", totals.requests()},
                      {"from", logs::utc_text(report.first, time_format)},
                      {"to", logs::utc_text(report.last, time_format)},
                      {"admitted", totals.admitted},
                      {"refused", totals.refused},
                      {"rejected", totals.rejected},
                      {"no_route", totals.unrouted},
                      {"delayed", totals.delayed},
                      {"longest_delay_ms",
                       std::chrono::ceil<std::chrono::milliseconds>(totals.longest_delay).count()}};
  json::array& limits = object["limits"].emplace_array();
  for (const LimitReport& limit : report.limits) limits.emplace_back(object_of(limit));
  json::array& left_out = object["left_out"].emplace_array();
  for (const auto& [reason, lines] : report.skipped)
    left_out.emplace_back(object_of(reason, lines));
  object["notes"] = json::value_from(report.notes);
  return json::serialize(object) + "\n";
}

std::string to_json(const Boundary& boundary) {
  json::object object;
  for (const BoundaryTrial& trial : boundary.trials) {
    object[trial.name] =
        json::object{{"admitted", trial.admitted.size()},
                     {"refused", trial.refused.size()},
                     {"most_in_burst", trial.max_admitted_within(boundary.burst())},
                     {"peak_rate", boundary.peak_rate(trial)}};
  }
  return json::serialize(object) + "\n";
}

}  // namespace penstock::simulate
