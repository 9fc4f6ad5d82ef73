#include "policy/caller.hpp"

#include <fnmatch.h>

#include <algorithm>

#include "base/text.hpp"
#include "policy/client_address.hpp"

namespace penstock::policy {
namespace {

using Kind = Source::Kind;

// Keeps the first value, and notices one that differs.
class SoleValue final : public ValueSink {
 public:
  SoleValue(const Source& source, std::string& value) : source_(source), value_(value) {
    value_.clear();
  }

  void take(std::string_view value) override {
    if (!std::exchange(is_set_, true)) return spell_plainly(source_, value, value_);
    std::string another;
    spell_plainly(source_, value, another);
    is_ambiguous_ |= another != value_;
  }

  bool is_ambiguous() const { return is_ambiguous_; }

 private:
  const Source& source_;
  std::string& value_;
  bool is_set_ = false;
  bool is_ambiguous_ = false;
};

class GlobTest final : public ValueSink {
 public:
  GlobTest(const std::string& glob, std::string& room) : glob_(glob), room_(room) {}

  void take(std::string_view value) override {
    room_ = value;
    matched_ = matched_ || fnmatch(glob_.c_str(), room_.c_str(), FNM_CASEFOLD) == 0;
  }

  bool matched() const { return matched_; }

 private:
  const std::string& glob_;
  std::string& room_;
  bool matched_ = false;
};

}  // namespace

std::string_view PathReading::capture(std::string_view name) const {
  const auto position = route == nullptr ? std::nullopt : route->match.capture(name);
  return position ? segments[*position] : std::string_view();
}

void Caller::begin(const Request& request) {
  request_ = request;
  follow({});
  address_.reset();
  needs_body_ = false;
  forget_ambiguity();
}

void Caller::forget_ambiguity() {
  ambiguous_source_ = nullptr;
  is_body_unreadable_ = false;
  is_identified_ = false;
  claims_.reset();
}

bool Caller::take_need_for_body() {
  if (!std::exchange(needs_body_, false)) return false;
  // So that the next answer that rests on these is known to depend on the body too.
  is_identified_ = false;
  claims_.reset();
  return true;
}

void Caller::follow(const PathReading& reading) {
  own_reading_ = reading;
  switch_to(reading);
}

void Caller::switch_to(const PathReading& reading) {
  reading_ = reading;
  is_identified_ = false;
}

const IpAddress& Caller::address() {
  if (!address_) address_ = client_address(*request_.snapshot, *request_.head, *request_.peer);
  return *address_;
}

const Caller::Identity& Caller::identity() {
  if (!std::exchange(is_identified_, true)) identify();
  return identity_;
}

void Caller::identify() {
  identity_.client = nullptr;
  identity_.subject.clear();
  plans_ = {};
  for (const Source& source : request_.snapshot->clients.key) {
    if (recognise(source, value(source))) return;
    // A client whose key is lost in another reading of the path is no stranger for that.
    if (source.kind == Kind::path && recognise(source, own_reading_.capture(source.name))) return;
  }
}

bool Caller::recognise(const Source& source, std::string_view key) {
  if (key.empty()) return false;
  identity_.client = request_.snapshot->clients.with_key(source, key);
  if (identity_.client == nullptr && source.kind == Kind::jwt) identity_.subject = key;
  return identity_.is_known();
}

std::span<const std::string> Caller::plans() {
  const Identity& caller = identity();
  if (plans_.empty()) plans_ = find_plans(caller);
  return plans_;
}

std::span<const std::string> Caller::find_plans(const Identity& caller) {
  const auto only = [this](std::string_view name) {
    plan_ = name.empty() ? default_plan : name;
    for (char& letter : plan_) letter = to_lower(letter);
    return std::span(&plan_, 1);
  };
  if (!caller.is_known()) return only(anonymous_plan);
  if (caller.client != nullptr && !caller.client->plan.empty()) return {&caller.client->plan, 1};
  const std::optional<Source>& source = request_.snapshot->clients.plan_from;
  if (!source) return only(default_plan);
  if (source->kind != Kind::jwt) return only(value(*source));
  if (claims() == nullptr || claims()->plans.empty()) return only(default_plan);
  return claims()->plans;
}

std::string_view Caller::value(const Source& source) {
  if (source.kind == Kind::jwt) return claim(source);
  if (source.kind == Kind::ip) return value_ = address().to_string();
  if (source.kind == Kind::path) return reading_.capture(source.name);
  SoleValue sole(source, value_);
  find_values(source, sole);
  if (sole.is_ambiguous()) ambiguous_source_ = &source;
  return value_;
}

void Caller::find_values(const Source& source, ValueSink& sink) {
  const http::RequestHead& head = *request_.head;
  if (source.kind == Kind::header) return ValueFinder::in_headers(head.fields, source.name, sink);
  if (source.kind == Kind::query) return finder_.in_query(head.query(), source.name, sink);
  if (source.kind == Kind::cookie) return finder_.in_cookies(head.fields, source.name, sink);
  if (!request_.body) {
    needs_body_ = needs_body_ || head.has_body;
    return;
  }
  if (!ValueFinder::can_search(*request_.body, head.fields)) {
    ambiguous_source_ = &source;
    is_body_unreadable_ = true;
    return;
  }
  finder_.in_body(*request_.body, head.fields.find(http::FieldId::content_type).value_or(""),
                  source.name, sink);
}

const JwtClaims* Caller::claims() {
  if (!claims_) {
    const Snapshot& snapshot = *request_.snapshot;
    const std::string_view token = value(snapshot.jwt_from);
    claims_ = token.empty() ? nullptr : tokens_.claims_of(*snapshot.jwt, token, request_.time);
  }
  return *claims_;
}

std::string_view Caller::claim(const Source& source) {
  if (claims() == nullptr) return {};
  const std::vector<std::string>& names = request_.snapshot->jwt->claim_names;
  return claims()->values[std::ranges::find(names, source.name) - names.begin()];
}

bool Caller::is_exempt(const Route& route) {
  const auto holds_caller = [&](const IpRange& range) { return range.contains(address()); };
  return std::ranges::any_of(route.exempt_addresses, holds_caller) ||
         (!route.exempt_clients.empty() &&
          std::ranges::binary_search(route.exempt_clients, identity().client));
}

bool Caller::meets(const Condition& condition) {
  return condition.methods.contains(request_.head->method) &&
         std::ranges::all_of(condition.patterns, [&](const Condition::Pattern& pattern) {
           GlobTest test(pattern.glob, value_);
           find_values(pattern.source, test);
           return test.matched();
         });
}

}  // namespace penstock::policy
