#include "policy/limit.hpp"

#include <algorithm>
#include <format>

#include "base/duration.hpp"
#include "base/text.hpp"
#include "policy/clients.hpp"

namespace penstock::policy {

std::string Source::text() const {
  switch (kind) {
    case Kind::route: return "route";
    case Kind::client: return "client";
    case Kind::header: return "header:" + to_lower(name);
    case Kind::query: return "query:" + name;
    case Kind::cookie: return "cookie:" + name;
    case Kind::path: return "path:" + name;
    case Kind::jwt: return "jwt:" + name;
    case Kind::body: return "body:" + name;
    case Kind::ip: break;
  }
  const bool is_usual = ipv4_bits == Source{}.ipv4_bits && ipv6_bits == Source{}.ipv6_bits;
  return is_usual ? "ip" : std::format("ip/{}/{}", ipv4_bits, ipv6_bits);
}

bool Methods::contains(std::string_view method) const {
  return names.empty() || std::ranges::any_of(names, [&](const std::string& name) {
           return equals_ignoring_case(name, method);
         });
}

std::string Methods::text() const {
  std::string text;
  for (const std::string& name : names) {
    if (name != "HEAD" || !contains("GET")) text += (text.empty() ? "" : ",") + name;
  }
  return text;
}

std::string_view Limit::best_plan(std::span<const std::string> names) const {
  const auto rank = [](const Allowance& one) { return std::pair(one.quota, one.capacity); };
  auto best = plans.end();
  for (const std::string& plan_name : names) {
    const auto plan = plans.find(plan_name);
    if (plan == plans.end()) continue;
    if (best == plans.end() || rank(plan->second) > rank(best->second)) best = plan;
  }
  return best == plans.end() ? default_plan : std::string_view(best->first);
}

const Allowance& Limit::allowance_for(const Client* client, std::string_view plan) const {
  if (client != nullptr) {
    const auto own = std::ranges::find(client->rates, this, &Client::Rate::limit);
    if (own != client->rates.end()) return own->allowance;
  }
  const auto planned = plans.find(plan);
  return planned == plans.end() ? allowance : planned->second;
}

bool Limit::is_per(Source::Kind kind) const {
  return std::ranges::find(per, kind, &Source::kind) != per.end();
}

std::string Limit::per_text() const {
  std::string text;
  for (const Source& source : per) text += (text.empty() ? "" : "+") + source.text();
  return text.empty() ? "all" : text;
}

std::string Limit::per_text_as_written() const {
  std::vector<std::string> texts(per.size());
  for (const Source& source : per) texts[source.place] = source.text();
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
         limit->allowance_for(nullptr, anonymous_plan).capacity == 0;
}

}  // namespace penstock::policy
