#include "admission/matcher.hpp"

#include <unordered_set>

#include "base/text.hpp"
#include "identity/client_address.hpp"

namespace penstock::admission {
namespace {

using identity::KeySource;
using Segments = std::span<const std::string_view>;
using Skip = SkippedLimit::Reason;

// How much of a body is held to find a key in it: this, or the route's `max_body` up to the most.
constexpr std::uint64_t default_body_limit = 1 << 20;
constexpr std::uint64_t max_body_limit = 8 << 20;

const KeySource client_source{KeySource::Kind::client};

// The method that a CORS preflight asks about.
std::optional<std::string_view> preflight_method(const http::RequestHead& head) {
  if (head.method != "OPTIONS" || head.has_body || !head.fields.has(http::FieldId::origin)) {
    return std::nullopt;
  }
  return head.fields.find("Access-Control-Request-Method");
}

routing::PathVariant variant_of(const Route* route, Segments segments) {
  return {route != nullptr ? &route->match : nullptr, segments};
}

// One pass over one request. It lives on the stack, so nothing of one request can reach the next.
class Matcher {
 public:
  // The request is routed as if it had this method; with none, it is not routed.
  Matcher(const Policy& policy, const identity::Request& request,
          std::optional<std::string_view> method, MatchScratch& scratch, MatchResult& result)
      : policy_(policy),
        request_(request),
        method_(method.value_or("")),
        path_(scratch.path.read(policy.router, *request.head)),
        key_builder_(scratch.key),
        result_(result),
        route_(method ? find_route(path_.own().segments()) : nullptr),
        caller_(policy.identity, request, variant_of(route_, path_.own().segments()),
                scratch.caller) {}

  // Returns false if it has to be done again as if the body were empty.
  bool match(bool wants_client);
  void match_usage();
  void describe_caller();

 private:
  // Routing
  const Route* find_route(Segments segments) const;
  bool asks_for_usage() const;
  void for_each_other_route(const auto& visit);
  bool also_applies(const Route& other, http::PathFlags flags) const;

  // Access
  bool rejects_unknown(const Route& route);
  bool needs_key(const Route& route);
  bool require_client();
  bool is_exempt(const Route& route);
  bool reject_bad_keys();

  // Limits
  void match_preflight();
  bool match_limits();
  bool wait_for_body();
  bool depended_on_body();
  void add_route(const Route& route);
  void add_use(const LimitUse& use, const Route& route);
  void add_built_in_limit(const Route* route = nullptr);
  void add(const Limit& limit, const Terms& terms, const Route* route);
  std::optional<KeyPart> key_part(const Limit& limit, const KeySource& source, const Route* route);
  void merge_last(std::size_t earlier_count);
  void keep_limits(std::size_t count);
  void skip_all(const Route& route, Skip reason);
  const identity::Client* keep_alive(const identity::Client* client);

  const Policy& policy_;
  const identity::Request& request_;
  const std::string_view method_;
  routing::RequestPath& path_;
  KeyBuilder& key_builder_;
  MatchResult& result_;
  const Route* const route_;
  identity::Caller caller_;

  // Set when the request is rejected for lack of this key.
  const KeySource* missing_source_ = nullptr;
  bool needs_body_ = false;
  // A limit other than a dry run looks into the body.
  bool enforces_body_key_ = false;
};

bool Matcher::match(bool wants_client) {
  const http::RequestHead& head = *request_.head;
  result_.route = route_;
  result_.has_dot_segments = path_.had_dot_segments();
  if (asks_for_usage()) {
    result_.route = nullptr;
    result_.outcome = Outcome::usage;
    add_built_in_limit();
  } else if (route_ == nullptr) {
    result_.outcome = Outcome::no_route;
  } else if (path_.own().is_too_ambiguous()) {
    result_.outcome = Outcome::bad_request;
  } else if (route_->max_body && head.content_length > route_->max_body) {
    result_.outcome = Outcome::too_large;
  } else if (result_.is_preflight) {
    match_preflight();
  } else if (!match_limits()) {
    return false;
  }
  result_.caller.address = result_.peer_is_trusted ? caller_.address() : request_.peer->address;
  // Last, so that what only the log asks of the request cannot get it rejected.
  result_.caller.client = wants_client ? keep_alive(caller_.owner().client) : nullptr;
  return true;
}

void Matcher::match_usage() {
  keep_limits(0);
  const bool may_read = !policy_.identity.reject_unknown || require_client();
  std::unordered_set<const Limit*> seen;
  for (const Route& route : policy_.routes) {
    if (!may_read || !route.match.takes_host(path_.host()) || is_exempt(route)) continue;
    for (const auto& [limit, terms] : route.limits) {
      if (limit->dry_run || limit->is_per(KeySource::Kind::path) ||
          limit->is_per(KeySource::Kind::body))
        continue;
      if (seen.insert(limit).second || limit->is_per(KeySource::Kind::route)) {
        add(*limit, terms, &route);
      }
    }
  }
  describe_caller();
  // A limit whose key is missing is only left out.
  if (may_read) missing_source_ = nullptr;
  reject_bad_keys();
}

void Matcher::describe_caller() {
  result_.caller.client = keep_alive(caller_.owner().client);
  result_.caller.subject = caller_.owner().subject;
  result_.caller.plans = join(caller_.plans(), ", ");
}

// Routing

const Route* Matcher::find_route(Segments segments) const {
  const auto found = policy_.router.find(path_.host(), segments, method_);
  if (!found) return nullptr;
  const Route* const route = &policy_.routes[*found];
  // With thousands of routes it is rarely cached, so all of it is prefetched at once.
  for (std::size_t at = 0; at < sizeof(Route); at += 64) {
    __builtin_prefetch(reinterpret_cast<const char*>(route) + at);
  }
  return route;
}

bool Matcher::asks_for_usage() const {
  return policy_.usage_path && std::ranges::equal(*policy_.usage_path, path_.own().segments()) &&
         (method_ == "GET" || method_ == "HEAD");
}

// Visits the route of each other way in which a server might read the path.
void Matcher::for_each_other_route(const auto& visit) {
  path_.for_each_variant([&](Segments segments, http::PathFlags flags) {
    const Route* const other = find_route(segments);
    if (other == nullptr || !also_applies(*other, flags)) return;
    caller_.with_path_variant(variant_of(other, segments), [&] { visit(*other); });
  });
}

bool Matcher::also_applies(const Route& other, http::PathFlags flags) const {
  if (flags != http::path_flag::extension_dropped) return true;
  const auto& own = route_->match.segments;
  // A public /openapi.json stays public, whichever route takes /openapi.
  const bool names_ending =
      !own.empty() && own.size() == path_.own().segments().size() && !own.back().captures;
  if (route_->is_public && names_ending) return false;
  // A route for /feed.json is not also the route for / just because there is none for /feed.
  return other.match.segments.size() >= own.size();
}

// Access

// A path that may lead out of a public route is not public, wherever it might end up.
bool Matcher::rejects_unknown(const Route& route) {
  return policy_.identity.reject_unknown &&
         (!route.is_public || path_.may_escape_route(route.action.stripped_segments));
}

bool Matcher::needs_key(const Route& route) {
  const auto refuses = [&](const LimitUse& use) { return use.refuses_all_without_key(method_); };
  return rejects_unknown(route) || std::ranges::any_of(route.limits, refuses);
}

// Returns whether the caller is known, or may yet be.
bool Matcher::require_client() {
  const bool is_known = caller_.owner().is_known();
  if (depended_on_body() || is_known) return true;
  missing_source_ = &client_source;
  return false;
}

bool Matcher::is_exempt(const Route& route) {
  const auto has_caller = [&](const IpRange& range) { return range.contains(caller_.address()); };
  if (std::ranges::any_of(route.exempt_addresses, has_caller)) return true;
  const auto* const client = route.exempt_clients.empty() ? nullptr : caller_.owner().client;
  return client != nullptr && route.exempt_clients.contains(client->name);
}

// Returns whether a key was missing or ambiguous. The request then meets none of its limits.
bool Matcher::reject_bad_keys() {
  const KeySource* const ambiguous = caller_.ambiguous_source();
  result_.faulty_source = ambiguous != nullptr ? ambiguous : missing_source_;
  if (result_.faulty_source == nullptr) return false;
  result_.outcome = ambiguous != nullptr ? Outcome::bad_key : Outcome::missing_key;
  result_.is_body_unreadable = caller_.is_body_unreadable();
  keep_limits(0);
  return true;
}

// Limits

// It has no key, so it meets only the built-in limit, and not even that where nothing is limited.
void Matcher::match_preflight() {
  if (!route_->action.request_headers.empty()) {
    result_.omits_secret_headers = needs_key(*route_);
    for_each_other_route(
        [&](const Route& other) { result_.omits_secret_headers |= needs_key(other); });
  }
  skip_all(*route_, Skip::preflight);
  const bool is_open = route_->limits.empty() && !rejects_unknown(*route_);
  if (!is_open && !is_exempt(*route_)) add_built_in_limit(route_);
}

// Returns the same as match().
bool Matcher::match_limits() {
  // The reply to TRACE shows the caller what the upstream got.
  result_.omits_secret_headers =
      !route_->action.request_headers.empty() && equals_ignoring_case(method_, "TRACE");
  add_route(*route_);
  for_each_other_route([&](const Route& other) { add_route(other); });
  if (needs_body_ && missing_source_ == nullptr) return wait_for_body();
  if (reject_bad_keys()) add_built_in_limit();
  return true;
}

// Returns the same as match().
bool Matcher::wait_for_body() {
  const identity::IdentitySettings& settings = policy_.identity;
  const bool is_enforced =
      enforces_body_key_ || settings.finds_clients_by(KeySource::Kind::body) ||
      (settings.plan_from && settings.plan_from->kind == KeySource::Kind::body);
  const auto most = std::min(route_->max_body.value_or(default_body_limit), max_body_limit);
  const std::optional<std::uint64_t> length = request_.head->content_length;
  // A dry run does without the key rather than refuse a body that may not fit.
  if (!is_enforced && length.value_or(most + 1) > most) return false;
  if (length > most) {
    result_.outcome = Outcome::too_large;
    keep_limits(0);
  } else {
    result_.body_limit = most;
  }
  return true;
}

bool Matcher::depended_on_body() {
  const bool depended = caller_.take_need_for_body();
  needs_body_ |= depended;
  return depended;
}

void Matcher::add_route(const Route& route) {
  if (rejects_unknown(route) && !require_client()) return;
  const bool exempt = is_exempt(route);
  if (depended_on_body()) return;
  if (exempt) return skip_all(route, Skip::exempt);
  const std::size_t earlier_count = result_.limits.size();
  for (const LimitUse& use : route.limits) {
    const std::size_t count = result_.limits.size();
    const KeySource* const missing_before = missing_source_;
    add_use(use, route);
    if (depended_on_body()) {
      keep_limits(count);
      missing_source_ = missing_before;
    }
    if (result_.limits.size() > count) merge_last(earlier_count);
  }
}

void Matcher::add_use(const LimitUse& use, const Route& route) {
  const Limit& limit = *use.limit;
  const auto matches = [&](const Condition::Pattern& pattern) {
    return caller_.matches(pattern.source, pattern.glob);
  };
  const Condition& when = use.terms.when;
  if (!when.methods.contains(method_) || !std::ranges::all_of(when.patterns, matches)) {
    return result_.skipped.push_back({&limit, Skip::condition});
  }
  if (!limit.dry_run && request_.head->has_body && limit.is_per(KeySource::Kind::body)) {
    enforces_body_key_ = true;
  }
  const bool was_clear = caller_.ambiguous_source() == nullptr;
  add(limit, use.terms, &route);
  // A dry run rejects nobody.
  if (limit.dry_run && was_clear && caller_.ambiguous_source() != nullptr) {
    caller_.forget_ambiguity();
  }
}

void Matcher::add_built_in_limit(const Route* route) {
  add(policy_.built_in_limit, policy_.built_in_limit.terms, route);
}

void Matcher::add(const Limit& limit, const Terms& terms, const Route* route) {
  const auto key = key_builder_.build(
      policy_, limit, [&](const KeySource& source) { return key_part(limit, source, route); });
  if (!key) return result_.skipped.push_back({&limit, Skip::missing_key});
  MatchedLimit& matched = result_.limits.emplace_back(&limit, &terms, route, key->label);
  keep_alive(key->label.client);
  const limit::Allowance* allowance = &limit.allowance;
  if (policy_.varies_by_client(limit)) {
    matched.rate_owner = keep_alive(caller_.owner().client);
    matched.plan = limit.best_plan(caller_.plans());
    allowance = &limit.allowance_for(matched.rate_owner, matched.plan);
  }
  result_.checks.push_back(make_check(policy_, limit, *key, *allowance, terms));
}

// Nothing if the request lacks it, and the limit then does not apply.
std::optional<KeyPart> Matcher::key_part(const Limit& limit, const KeySource& source,
                                         const Route* route) {
  if (source.kind == KeySource::Kind::route) return route;
  if (source.kind == KeySource::Kind::ip) return caller_.address();
  if (source.kind == KeySource::Kind::client) {
    if (caller_.owner().is_known()) return caller_.owner();
  } else if (const std::string_view value = caller_.value(source); !value.empty()) {
    return value;
  }
  if (limit.missing == Missing::reject && !limit.dry_run) missing_source_ = &source;
  if (limit.missing == Missing::reject || limit.missing == Missing::skip) return std::nullopt;
  return MissingPart{caller_.address()};
}

// Two readings of a path may lead to one counter, which is charged once, at the higher cost.
void Matcher::merge_last(std::size_t earlier_count) {
  const limit::CounterCheck& last = result_.checks.back();
  for (std::size_t index = 0; index < earlier_count; ++index) {
    limit::CounterCheck& earlier = result_.checks[index];
    if (earlier.counters != last.counters || earlier.key != last.key) continue;
    if (last.cost > earlier.cost) {
      earlier = last;
      result_.limits[index] = result_.limits.back();
    }
    return keep_limits(result_.limits.size() - 1);
  }
}

void Matcher::keep_limits(std::size_t count) {
  result_.limits.resize(count);
  result_.checks.resize(count);
}

void Matcher::skip_all(const Route& route, Skip reason) {
  for (const LimitUse& use : route.limits) result_.skipped.push_back({use.limit, reason});
}

const identity::Client* Matcher::keep_alive(const identity::Client* client) {
  if (client != nullptr &&
      !std::ranges::contains(result_.clients, client, &identity::ClientRef::get)) {
    result_.clients.emplace_back(client);
  }
  return client;
}

void reset(MatchResult& result) {
  result.outcome = Outcome::allowed;
  result.body_limit.reset();
  result.omits_secret_headers = false;
  result.limits.clear();
  result.checks.clear();
  result.skipped.clear();
  result.clients.clear();
}

}  // namespace

void match_request(const Policy& policy, const identity::Request& request, bool wants_client,
                   MatchScratch& scratch, MatchResult& result) {
  reset(result);
  const auto asked_method = preflight_method(*request.head);
  result.is_preflight = asked_method.has_value();
  result.peer_is_trusted = policy.identity.trusts(request.peer->address);
  const std::string_view method = asked_method.value_or(request.head->method);
  if (Matcher(policy, request, method, scratch, result).match(wants_client)) return;
  match_request(policy, {request.head, request.peer, "", request.time}, wants_client, scratch,
                result);
}

void match_usage(const Policy& policy, const identity::Request& request, MatchScratch& scratch,
                 MatchResult& result) {
  const identity::Request without_body{request.head, request.peer, "", request.time};
  Matcher(policy, without_body, std::nullopt, scratch, result).match_usage();
}

Identity identify(const Policy& policy, const identity::Request& request) {
  MatchScratch scratch;
  MatchResult result;
  result.caller.address = client_address(policy.identity, *request.head, *request.peer);
  Matcher(policy, request, request.head->method, scratch, result).describe_caller();
  return result.caller;
}

}  // namespace penstock::admission
