#include "simulate/output.hpp"

#include <format>

#include "base/humanize.hpp"
#include "base/text.hpp"
#include "logs/timestamp.hpp"

namespace penstock::simulate {
namespace {

std::string totals_text(const Report& report) {
  const Totals& totals = report.totals;
  std::string text =
      std::format("Replayed {}, from {} to {} UTC.\n\n", pluralized(totals.requests(), "request"),
                  logs::utc_text(report.first), logs::utc_text(report.last));
  const std::size_t width = with_commas(totals.requests()).size();
  const auto add = [&](std::uint64_t count, std::string_view what) {
    text += std::format("  {:>{}} {:>6}  {}\n", with_commas(count), width,
                        percent(count, totals.requests()), what);
  };
  add(totals.admitted,
      totals.delayed == 0
          ? "admitted"
          : std::format("admitted, {} of them after a wait of up to {}",
                        with_commas(totals.delayed), approximate_text(totals.longest_delay)));
  add(totals.refused, "refused by a limit");
  if (totals.rejected > 0) add(totals.rejected, "turned away for a missing or ambiguous key");
  if (totals.unrouted > 0) add(totals.unrouted, "taken by no route");
  return text;
}

std::string refusals_text(const LimitReport& limit) {
  std::string text =
      std::format("  would refuse {} of {} ({})", with_commas(limit.refused),
                  pluralized(limit.requests, "request"), percent(limit.refused, limit.requests));
  if (limit.refused == 0 || limit.is_for_all_callers) return text + "\n";
  text += std::format(", from {}{}:\n", limit.callers_are_exact ? "" : "over ",
                      pluralized(limit.callers, "caller"));
  for (const auto& [who, refused] : limit.most_refused) {
    text += std::format("    {:>{}}{}  {}\n", with_commas(refused),
                        with_commas(limit.refused).size(), limit.callers_are_exact ? "" : "+", who);
  }
  return text;
}

std::string comparisons_text(const LimitReport& limit) {
  if (limit.comparisons.empty()) return {};
  const auto row = [&](auto... cells) {
    return std::format("  {:<16}{:>12}{:>8}{:>10}\n", cells...);
  };
  std::string text = row("under", "refused", "share", limit.is_for_all_callers ? "" : "callers");
  for (const auto& [algorithm, refused, callers] : limit.comparisons) {
    text += row(algorithm, with_commas(refused), percent(refused, limit.requests),
                limit.is_for_all_callers ? "" : with_commas(callers));
  }
  return text;
}

std::string limit_text(const LimitReport& limit) {
  std::string text = std::format("\n{}: {} ({}{})\n", limit.name, limit.description,
                                 limit.algorithm, limit.dry_run ? ", dry run" : "");
  if (!limit.missing_fields.empty()) {
    text += std::format("  not replayed: the log lacks {}\n", join(limit.missing_fields, ", "));
  } else if (limit.requests == 0) {
    text += "  no request met it\n";
  } else {
    text += refusals_text(limit) + comparisons_text(limit);
  }
  for (const std::string& note : limit.notes) text += std::format("  Note: {}\n", note);
  return text;
}

}  // namespace

std::string skipped_text(const Report& report) {
  std::string text;
  for (const auto& [reason, lines] : report.skipped) {
    const auto& [count, samples] = lines;
    text += std::format("\nLeft out {} of {}: {}\n", with_commas(count),
                        pluralized(report.lines, "line"), describe(reason));
    for (const auto& [location, start] : samples) {
      text += std::format("  {}{}{}\n", location, start.empty() ? "" : ": ", start);
    }
    if (count > samples.size())
      text += std::format("  and {} more\n", with_commas(count - samples.size()));
  }
  return text;
}

std::string to_text(const Report& report) {
  std::string text = totals_text(report);
  for (const LimitReport& limit : report.limits) text += limit_text(limit);
  if (report.limits.empty()) text += "\nThe config has no limit.\n";
  for (const std::string& note : report.notes) text += std::format("\nNote: {}\n", note);
  return text + skipped_text(report);
}

std::string to_text(const Boundary& boundary) {
  const auto row = [](auto... cells) {
    return std::format("{:<16}{:>9}{:>9}{:>18}{:>16}\n", cells...);
  };
  std::string text = std::format("A limit of {}/{}, at a window's edge:\n{}.\n\n", boundary.quota,
                                 boundary.period_text, boundary.describe());
  text +=
      row("", "admitted", "refused", "most in " + approximate_text(boundary.burst()), "peak rate");
  for (const BoundaryTrial& trial : boundary.trials) {
    text += row(trial.name, with_commas(trial.admitted.size()), with_commas(trial.refused.size()),
                with_commas(trial.max_admitted_within(boundary.burst())),
                with_commas(boundary.peak_rate(trial)) + "/" + boundary.period_text);
  }
  return text +
         std::format("\n\"jitter\" is a fixed window that holds its first requests for up to {}.\n",
                     approximate_text(boundary.jitter()));
}

}  // namespace penstock::simulate
