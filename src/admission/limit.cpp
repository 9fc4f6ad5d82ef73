#include "admission/limit.hpp"

#include <algorithm>
#include <format>

#include "base/duration.hpp"
#include "base/text.hpp"

namespace penstock::admission {

std::string_view Limit::best_plan(std::span<const std::string> names) const {
  const auto rank = [](const limit::Allowance& one) { return std::pair(one.quota, one.capacity); };
  auto best = plans.end();
  for (const std::string& plan_name : names) {
    const auto plan = plans.find(plan_name);
    if (plan == plans.end()) continue;
    if (best == plans.end() || rank(plan->second) > rank(best->second)) best = plan;
  }
  return best == plans.end() ? identity::default_plan : std::string_view(best->first);
}

const limit::Allowance& Limit::allowance_for(const identity::Client* client,
                                             std::string_view plan) const {
  if (const auto* const own = client != nullptr ? client->rate_for(name) : nullptr) return *own;
  const auto planned = plans.find(plan);
  return planned == plans.end() ? allowance : planned->second;
}

bool Limit::is_per(identity::KeySource::Kind kind) const {
  return std::ranges::find(per, kind, &identity::KeySource::kind) != per.end();
}

std::string Limit::per_text() const {
  return per.empty() ? "all" : join(per | std::views::transform(&identity::KeySource::text), "+");
}

std::string Limit::per_text_as_written() const {
  std::vector<std::string> texts(per.size());
  for (const identity::KeySource& source : per) texts[source.written_index] = source.text();
  return texts.empty() ? "all" : join(texts, "+");
}

std::string Limit::period_text() const {
  if (shape.algorithm == limit::Algorithm::concurrency) return {};
  if (monthly) return "month";
  const std::string text = short_text(shape.period);
  const bool is_one_unit = text[0] == '1' && text[1] >= 'a';
  return text.substr(is_one_unit ? 1 : 0);
}

// Saved counters are found by this text: a change to it loses them.
std::string Limit::identity() const {
  return std::format("{}\n{} {} {} {} {}", owner, static_cast<int>(shape.algorithm),
                     shape.follows_clock ? "clock" : "steady", shape.cells,
                     monthly ? "month" : std::to_string(shape.period.count()), per_text());
}

bool LimitUse::refuses_all_without_key(std::string_view method) const {
  if (limit->dry_run || !terms.when.methods.contains(method)) return false;
  if (limit->missing == Missing::reject) return true;
  return terms.when.patterns.empty() && limit->missing != Missing::skip &&
         limit->allowance_for(nullptr, identity::anonymous_plan).capacity == 0;
}

}  // namespace penstock::admission
