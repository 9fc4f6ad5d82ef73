#include "simulate/needs.hpp"

#include <algorithm>
#include <map>
#include <set>

#include "base/text.hpp"
#include "simulate/line_fields.hpp"

namespace penstock::simulate {
namespace {

// The parts of a request or its response that a limit reads, as `per` and `from` spell them, with
// "method", "status" and "duration". Without them, it cannot be told what the limit would do.
std::vector<std::string> data_needed(const policy::Snapshot& snapshot,
                                     const policy::LimitUse& use) {
  using Kind = policy::Source::Kind;
  std::vector<std::string> needed;
  const auto add = [&](const policy::Source& source) {
    if (source.kind == Kind::route || source.kind == Kind::client) return;
    needed.push_back(source.kind == Kind::ip ? "ip" : source.text());
  };
  std::ranges::for_each(use.limit->per, add);
  if (use.limit->varies_by_client || use.limit->is_per(Kind::client)) {
    std::ranges::for_each(snapshot.clients.key, add);
    if (snapshot.clients.plan_from) add(*snapshot.clients.plan_from);
  }
  for (const policy::Condition::Pattern& pattern : use.terms.when.patterns) add(pattern.source);
  if (!use.terms.when.methods.names.empty()) needed.emplace_back("method");
  if (use.terms.count_statuses) needed.emplace_back("status");
  if (use.limit->shape.algorithm == limit::Algorithm::concurrency) needed.emplace_back("duration");
  for (const std::string& name : use.terms.cost.headers)
    needed.push_back("response header:" + name);
  for (const std::string& name : use.terms.cost.json_fields)
    needed.push_back("response json:" + name);
  std::ranges::sort(needed);
  needed.erase(std::ranges::unique(needed).begin(), needed.end());
  return needed;
}

// Empty if what is needed is in no header.
std::string column_for(std::string_view need) {
  const std::string_view kind = take_until(need, ':');
  if (kind == "header") return to_lower(need);
  if (kind == "response header") return Column::response_mark + to_lower(need);
  return kind == "cookie" ? "cookie" : "";
}

// Any one of the places where a client's key may be will do, unless the limit reads it itself.
bool is_spare_client_key(const policy::Snapshot& snapshot, const policy::LimitUse& use,
                         const std::string& need) {
  const auto is_need = [&](const policy::Source& source) { return source.text() == need; };
  return std::ranges::any_of(snapshot.clients.key, is_need) &&
         std::ranges::none_of(use.limit->per, is_need) &&
         std::ranges::none_of(use.terms.when.patterns, is_need,
                              &policy::Condition::Pattern::source);
}

}  // namespace

Contents wanted_by(const policy::Snapshot& snapshot) {
  Contents contents;
  const auto want = [&](const std::string& name) {
    if (!name.empty() && find_column(contents, name) == nullptr) contents.columns.push_back({name});
  };
  want(to_lower(snapshot.client_ip_header));
  // These two make a request a CORS preflight.
  want("origin");
  want("access-control-request-method");
  for (const policy::Source& source : snapshot.clients.key) want(column_for(source.text()));
  for (const policy::Route& route : snapshot.routes) {
    for (const policy::LimitUse& use : route.limits) {
      for (const std::string& need : data_needed(snapshot, use)) want(column_for(need));
    }
  }
  return contents;
}

bool records(const Contents& contents, std::string_view need) {
  if (const std::string name = column_for(need); !name.empty()) {
    const auto column = std::ranges::find(contents.columns, name, &Column::name);
    return column != contents.columns.end() && column->is_logged;
  }
  if (need == "ip") return contents.has_address;
  if (need == "status") return contents.has_status;
  if (need == "duration") return contents.has_duration;
  if (need.starts_with("query:")) return contents.has_query;
  // That leaves bodies and tokens, which logs do not keep.
  return need == "method" || need.starts_with("path:");
}

bool tells_clients(const policy::Snapshot& snapshot, const Contents& contents) {
  return std::ranges::any_of(snapshot.clients.key, [&](const policy::Source& source) {
    return records(contents, source.kind == policy::Source::Kind::ip ? "ip" : source.text());
  });
}

bool tells_strangers(const policy::Snapshot& snapshot, const Contents& contents) {
  const auto is_never_logged = [](const policy::Source& source) {
    return source.kind == policy::Source::Kind::body || source.kind == policy::Source::Kind::jwt;
  };
  return tells_clients(snapshot, contents) &&
         std::ranges::none_of(snapshot.clients.key, is_never_logged);
}

std::vector<std::vector<std::string>> find_lacks(const policy::Snapshot& snapshot,
                                                 const Contents& contents) {
  const bool knows_clients = tells_clients(snapshot, contents);
  std::map<const policy::Limit*, std::set<std::string>> by_limit;
  for (const policy::Route& route : snapshot.routes) {
    for (const policy::LimitUse& use : route.limits) {
      for (const std::string& need : data_needed(snapshot, use)) {
        if (records(contents, need)) continue;
        if (knows_clients && is_spare_client_key(snapshot, use, need)) continue;
        by_limit[use.limit].insert(need);
      }
    }
  }
  std::vector<std::vector<std::string>> lacks;
  lacks.reserve(snapshot.limits.size());
  for (const policy::Limit& limit : snapshot.limits) {
    lacks.emplace_back(by_limit[&limit].begin(), by_limit[&limit].end());
  }
  return lacks;
}

}  // namespace penstock::simulate
