#include "policy/selector.hpp"

#include <algorithm>
#include <unordered_set>

namespace penstock::policy {
namespace {

using Kind = Source::Kind;

const Source client_source{Kind::client};

// Two readings of a path may lead to one counter, which is charged once, at the higher cost.
void merge_last(Selection selection, std::size_t earlier_count) {
  const limit::Claim& last = selection.claims.back();
  for (std::size_t index = 0; index < earlier_count; ++index) {
    limit::Claim& earlier = selection.claims[index];
    if (earlier.counters != last.counters || earlier.key != last.key) continue;
    if (last.cost > earlier.cost) {
      earlier = last;
      selection.charges[index] = selection.charges.back();
    }
    selection.claims.pop_back();
    selection.charges.pop_back();
    return;
  }
}

}  // namespace

const Route* Selector::begin(const Request& request, std::string_view method) {
  request_ = request;
  method_ = method;
  rejected_source_ = nullptr;
  needs_body_ = enforces_body_key_ = false;
  caller_.begin(request);

  host_.clear();
  if (request.snapshot->router.tells_hosts_apart()) {
    http::make_plain_host(host_, request.head->host());
  }
  target_path_ = request.head->path();
  path_.read(target_path_);
  has_dot_segments_ = path_.had_dot_segments();
  arena_.clear();
  if (has_dot_segments_) {
    target_path_ = http::resolve_dot_segments(target_path_, arena_);
    path_.read(target_path_);
  }
  const PathReading reading = route_of(path_);
  caller_.follow(reading);
  return reading.route;
}

PathReading Selector::route_of(const http::PlainPath& path) const {
  const auto found = request_.snapshot->router.find(host_, path.segments(), method_);
  if (!found) return {};
  const Route* const route = &request_.snapshot->routes[*found];
  // One of thousands is seldom in the cache, and its parts would be waited for one by one.
  for (std::size_t at = 0; at < sizeof(Route); at += 64) {
    __builtin_prefetch(reinterpret_cast<const char*>(route) + at);
  }
  return {route, path.segments()};
}

bool Selector::asks_for_usage() const {
  const auto& usage_path = request_.snapshot->usage_path;
  return usage_path && std::ranges::equal(*usage_path, path_.segments()) &&
         (method_ == "GET" || method_ == "HEAD");
}

void Selector::for_each_other_reading(const Route& route, const auto& visit) {
  const http::Quirks possible = path_.possible_quirks();
  for (http::Quirks quirks = possible; quirks != 0; quirks = (quirks - 1) & possible) {
    other_path_.read(target_path_, quirks);
    const PathReading other = route_of(other_path_);
    if (other.route == nullptr || !matters(*other.route, route, quirks)) continue;
    caller_.while_reading(other, [&] { visit(*other.route); });
  }
}

bool Selector::matters(const Route& other, const Route& route, http::Quirks quirks) const {
  if (quirks != http::quirk::ending_dropped) return true;
  const std::vector<Match::Segment>& own = route.match.segments;
  // A public /openapi.json stays public, whichever route takes /openapi.
  const bool spells_ending =
      !own.empty() && own.size() == path_.segments().size() && !own.back().captures;
  if (route.is_public && spells_ending) return false;
  // A route for /feed.json is not also the route for / just because there is none for /feed.
  return other.match.segments.size() >= own.size();
}

// A path that may lead out of a public route is not public, wherever it might end up: servers
// decode and resolve in more ways than can be tried.
bool Selector::rejects_unknown(const Route& route) {
  if (!request_.snapshot->clients.reject_unknown) return false;
  return !route.is_public || path_.may_hide_dot_segment() ||
         http::starts_like_authority(
             http::strip_segments(target_path_, route.stripped_segments, arena_));
}

bool Selector::refuses_without_key(const Route& route) {
  const auto refuses = [&](const LimitUse& use) { return use.refuses_all_without_key(method_); };
  return rejects_unknown(route) || std::ranges::any_of(route.limits, refuses);
}

bool Selector::needs_key(const Route& route) {
  bool needs = refuses_without_key(route);
  for_each_other_reading(route, [&](const Route& other) { needs |= refuses_without_key(other); });
  return needs;
}

void Selector::select_limits(const Route& route, Selection selection) {
  const auto select = [&](const Route& one) {
    if (!rejects_unknown(one) || require_client()) add_route(one, selection);
  };
  select(route);
  for_each_other_reading(route, select);
}

// Returns whether the caller is known, or may yet be.
bool Selector::require_client() {
  const bool is_known = caller_.identity().is_known();
  if (depended_on_body() || is_known) return true;
  rejected_source_ = &client_source;
  return false;
}

bool Selector::enforces_body_key() const {
  const Clients& clients = request_.snapshot->clients;
  return enforces_body_key_ || std::ranges::count(clients.key, Kind::body, &Source::kind) > 0 ||
         (clients.plan_from && clients.plan_from->kind == Kind::body);
}

void Selector::select_courtesy(const Route* route, Selection selection) {
  selection.clear();
  const bool is_open = route != nullptr && route->limits.empty() && !rejects_unknown(*route);
  if (is_open || (route != nullptr && caller_.is_exempt(*route))) return;
  const Limit& limit = request_.snapshot->courtesy_limit;
  add(limit, limit.terms, route, selection);
}

bool Selector::select_for_usage(Selection selection) {
  caller_.follow({});
  if (request_.snapshot->clients.reject_unknown && !require_client()) return false;
  std::unordered_set<const Limit*> seen;
  for (const Route& route : request_.snapshot->routes) {
    if (!route.match.takes_host(host_) || caller_.is_exempt(route)) continue;
    for (const auto& [limit, terms] : route.limits) {
      if (limit->dry_run || limit->is_per(Kind::path) || limit->is_per(Kind::body)) continue;
      if (seen.insert(limit).second || limit->is_per(Kind::route)) {
        add(*limit, terms, &route, selection);
      }
    }
  }
  return true;
}

bool Selector::depended_on_body() {
  const bool depended = caller_.take_need_for_body();
  needs_body_ |= depended;
  return depended;
}

void Selector::add_route(const Route& route, Selection selection) {
  const bool is_exempt = caller_.is_exempt(route);
  if (depended_on_body() || is_exempt) return;
  const std::size_t earlier_count = selection.claims.size();
  for (const LimitUse& use : route.limits) {
    const std::size_t count = selection.claims.size();
    const Source* const rejected_before = rejected_source_;
    add_use(use, route, selection);
    if (depended_on_body()) {
      selection.charges.resize(count);
      selection.claims.resize(count);
      rejected_source_ = rejected_before;
    }
    if (selection.claims.size() > count) merge_last(selection, earlier_count);
  }
}

void Selector::add_use(const LimitUse& use, const Route& route, Selection selection) {
  const Limit& limit = *use.limit;
  if (!caller_.meets(use.terms.when)) return;
  if (!limit.dry_run && request_.head->has_body && limit.is_per(Kind::body)) {
    enforces_body_key_ = true;
  }
  const bool was_clear = caller_.ambiguous_source() == nullptr;
  add(limit, use.terms, &route, selection);
  // A limit that is only being tried turns nobody away.
  if (limit.dry_run && was_clear && caller_.ambiguous_source() != nullptr) {
    caller_.forget_ambiguity();
  }
}

void Selector::add(const Limit& limit, const Terms& terms, const Route* route,
                   Selection selection) {
  if (!make_key(limit, route)) return;
  Charge& charge = selection.charges.emplace_back(Charge{&limit, &terms, route, key_.holder()});
  const Allowance* allowance = &limit.allowance;
  if (limit.varies_by_client) {
    note_payer(charge);
    allowance = &limit.allowance_for(charge.payer, charge.plan);
  }

  limit::Claim& claim = selection.claims.emplace_back();
  key_.aim(claim, *request_.snapshot, limit);
  set_rule(claim, limit, key_.holder(), *allowance);
  claim.cost = terms.cost.units;
  claim.provisional = terms.cost.is_reservation() || terms.count_statuses != nullptr;
  claim.dry_run = limit.dry_run;
  claim.max_wait = limit.max_wait;
}

// Returns false if the limit does not apply.
bool Selector::make_key(const Limit& limit, const Route* route) {
  key_.clear();
  for (const Source& source : limit.per) {
    if (add_key_part(source, route)) continue;
    if (limit.missing == Missing::reject && !limit.dry_run) rejected_source_ = &source;
    if (limit.missing == Missing::reject || limit.missing == Missing::skip) return false;
    key_.add_absence(limit, caller_.address());
  }
  return true;
}

// Returns false if the request lacks it.
bool Selector::add_key_part(const Source& source, const Route* route) {
  if (source.kind == Kind::route) {
    key_.add_route(*route);
  } else if (source.kind == Kind::ip) {
    key_.add_address(source, caller_.address());
  } else if (source.kind == Kind::client) {
    const Caller::Identity& identity = caller_.identity();
    if (!identity.is_known()) return false;
    identity.client != nullptr ? key_.add_client(*identity.client)
                               : key_.add_subject(identity.subject);
  } else {
    const std::string_view value = caller_.value(source);
    if (value.empty()) return false;
    key_.add_value(value);
  }
  return true;
}

void Selector::note_payer(Charge& charge) {
  charge.payer = caller_.identity().client;
  charge.plan = charge.limit->best_plan(caller_.plans());
}

}  // namespace penstock::policy
