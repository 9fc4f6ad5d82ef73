#include "identity/caller.hpp"

#include <fnmatch.h>

#include <algorithm>

#include "base/text.hpp"
#include "identity/client_address.hpp"

namespace penstock::identity {
namespace {

using Kind = KeySource::Kind;

// Keeps the first value, and notices one that differs.
class SingleValue final : public ValueSink {
 public:
  SingleValue(const KeySource& source, std::string& value) : source_(source), value_(value) {
    value_.clear();
  }

  void take(std::string_view value) override {
    if (!std::exchange(is_set_, true)) return normalize_key(source_, value, value_);
    std::string another;
    normalize_key(source_, value, another);
    is_ambiguous_ |= another != value_;
  }

  bool is_ambiguous() const { return is_ambiguous_; }

 private:
  const KeySource& source_;
  std::string& value_;
  bool is_set_ = false;
  bool is_ambiguous_ = false;
};

class GlobTest final : public ValueSink {
 public:
  GlobTest(const std::string& glob, std::string& buffer) : glob_(glob), buffer_(buffer) {}

  void take(std::string_view value) override {
    buffer_ = value;
    matched_ = matched_ || fnmatch(glob_.c_str(), buffer_.c_str(), FNM_CASEFOLD) == 0;
  }

  bool matched() const { return matched_; }

 private:
  const std::string& glob_;
  std::string& buffer_;
  bool matched_ = false;
};

}  // namespace

void Caller::forget_ambiguity() {
  ambiguous_source_ = nullptr;
  is_body_unreadable_ = false;
  owner_.reset();
  claims_.reset();
}

bool Caller::take_need_for_body() {
  if (!std::exchange(needs_body_, false)) return false;
  // So that the next answer that rests on these is known to depend on the body too.
  owner_.reset();
  claims_.reset();
  return true;
}

void Caller::switch_to(const routing::PathVariant& variant) {
  variant_ = &variant;
  owner_.reset();
}

const IpAddress& Caller::address() {
  if (!address_) address_ = client_address(settings_, *request_.head, *request_.peer);
  return *address_;
}

const KeyOwner& Caller::owner() {
  if (!owner_) {
    owner_ = find_owner();
    plans_ = {};
  }
  return *owner_;
}

KeyOwner Caller::find_owner() {
  for (const KeySource& source : settings_.client_keys) {
    KeyOwner found = owner_of(source, value(source));
    // A client whose key is lost in another reading of the path is still that client.
    if (!found.is_known() && source.kind == Kind::path) {
      found = owner_of(source, own_variant_.capture(source.name));
    }
    if (found.is_known()) return found;
  }
  return {};
}

KeyOwner Caller::owner_of(const KeySource& source, std::string_view key) const {
  if (key.empty()) return {};
  const Client* const client = settings_.clients.with_key(source, key);
  return {client, client == nullptr && source.kind == Kind::jwt ? key : ""};
}

std::span<const std::string> Caller::plans() {
  const KeyOwner& caller = owner();
  if (plans_.empty()) plans_ = find_plans(caller);
  return plans_;
}

std::span<const std::string> Caller::find_plans(const KeyOwner& caller) {
  const auto only = [this](std::string_view name) {
    scratch_.plan = name.empty() ? default_plan : name;
    for (char& character : scratch_.plan) character = to_lower(character);
    return std::span(&scratch_.plan, 1);
  };
  if (!caller.is_known()) return only(anonymous_plan);
  if (caller.client != nullptr && !caller.client->plan.empty()) return {&caller.client->plan, 1};
  const std::optional<KeySource>& source = settings_.plan_from;
  if (!source) return only(default_plan);
  if (source->kind != Kind::jwt) return only(value(*source));
  if (claims() == nullptr || claims()->plans.empty()) return only(default_plan);
  return claims()->plans;
}

std::string_view Caller::value(const KeySource& source) {
  if (source.kind == Kind::jwt) return claim(source);
  if (source.kind == Kind::ip) return scratch_.value = address().to_string();
  if (source.kind == Kind::path) return variant_->capture(source.name);
  SingleValue single(source, scratch_.value);
  find_values(source, single);
  if (single.is_ambiguous()) ambiguous_source_ = &source;
  return scratch_.value;
}

bool Caller::matches(const KeySource& source, const std::string& glob) {
  GlobTest test(glob, scratch_.value);
  find_values(source, test);
  return test.matched();
}

void Caller::find_values(const KeySource& source, ValueSink& sink) {
  const http::RequestHead& head = *request_.head;
  ValueFinder& finder = scratch_.finder;
  switch (source.kind) {
    case Kind::header: return ValueFinder::in_headers(head.fields, source.name, sink);
    case Kind::query: return finder.in_query(head.query(), source.name, sink);
    case Kind::cookie: return finder.in_cookies(head.fields, source.name, sink);
    case Kind::body: return find_in_body(source, sink);
    // These have one value at most, which is found elsewhere.
    case Kind::route:
    case Kind::ip:
    case Kind::client:
    case Kind::path:
    case Kind::jwt: return;
  }
}

void Caller::find_in_body(const KeySource& source, ValueSink& sink) {
  const http::Fields& fields = request_.head->fields;
  if (!request_.body) {
    needs_body_ = needs_body_ || request_.head->has_body;
  } else if (ValueFinder::can_search(*request_.body, fields)) {
    const std::string_view type = fields.find(http::FieldId::content_type).value_or("");
    scratch_.finder.in_body(*request_.body, type, source.name, sink);
  } else {
    ambiguous_source_ = &source;
    is_body_unreadable_ = true;
  }
}

const JwtClaims* Caller::claims() {
  if (!claims_) {
    const std::string_view token = value(settings_.jwt_from);
    claims_ =
        token.empty() ? nullptr : scratch_.tokens.claims_of(*settings_.jwt, token, request_.time);
  }
  return *claims_;
}

std::string_view Caller::claim(const KeySource& source) {
  if (claims() == nullptr) return {};
  const std::vector<std::string>& names = settings_.jwt->claim_names;
  return claims()->values[std::ranges::find(names, source.name) - names.begin()];
}

}  // namespace penstock::identity
