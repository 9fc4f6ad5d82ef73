#pragma once

#include <optional>
#include <span>

#include "http/message.hpp"
#include "identity/jwt.hpp"
#include "identity/request_values.hpp"
#include "identity/settings.hpp"
#include "routing/request_path.hpp"

namespace penstock::identity {

// All that a decision may depend on.
struct Request {
  const http::RequestHead* head = nullptr;
  const http::Peer* peer = nullptr;
  // Absent until it has been read.
  std::optional<std::string_view> body;
  WallTime time;
};

// Who has a request's client key.
struct KeyOwner {
  // Null for a caller that is not listed.
  const Client* client = nullptr;
  // What a verified token calls a caller that is not listed.
  std::string_view subject;

  bool is_known() const { return client != nullptr || !subject.empty(); }
};

// Buffers and a cache, for one thread. They carry nothing over from one request to the next.
struct CallerScratch {
  std::string value;
  std::string plan;
  ValueFinder finder;
  JwtCache tokens;
};

// Answers questions about who sent one request, working out only what is asked. It lives on the
// stack, and so do its answers: whoever needs one for longer copies it.
class Caller {
 public:
  // `path:` sources read from `variant`.
  Caller(const IdentitySettings& settings, const Request& request,
         const routing::PathVariant& variant, CallerScratch& scratch)
      : settings_(settings), request_(request), scratch_(scratch), own_variant_(variant) {}
  Caller(const Caller&) = delete;

  // Runs `action` with `path:` sources read from `other`.
  void with_path_variant(const routing::PathVariant& other, const auto& action) {
    switch_to(other);
    action();
    switch_to(own_variant_);
  }

  const IpAddress& address();
  const KeyOwner& owner();
  // In lower case: one, unless a token lists several. Holds as long as the owner does.
  std::span<const std::string> plans();
  // Empty when the request has none. Holds until the next call of any function here.
  std::string_view value(const KeySource& source);
  // Whether any of its values matches the glob.
  bool matches(const KeySource& source, const std::string& glob);

  // The source that had two different values, or null.
  const KeySource* ambiguous_source() const { return ambiguous_source_; }
  // The body could hold any value for that source, in a form that is not searched.
  bool is_body_unreadable() const { return is_body_unreadable_; }
  void forget_ambiguity();
  // Whether an answer since the last call depended on a body that has not been read.
  bool take_need_for_body();

 private:
  void find_values(const KeySource& source, ValueSink& sink);
  void find_in_body(const KeySource& source, ValueSink& sink);
  // Null unless the request has a good token.
  const JwtClaims* claims();
  std::string_view claim(const KeySource& source);
  void switch_to(const routing::PathVariant& variant);
  KeyOwner find_owner();
  KeyOwner owner_of(const KeySource& source, std::string_view key) const;
  std::span<const std::string> find_plans(const KeyOwner& caller);

  const IdentitySettings& settings_;
  const Request& request_;
  CallerScratch& scratch_;
  const routing::PathVariant own_variant_;
  const routing::PathVariant* variant_ = &own_variant_;

  // Each is absent or empty until it is asked for.
  std::optional<IpAddress> address_;
  std::optional<KeyOwner> owner_;
  std::span<const std::string> plans_;
  std::optional<const JwtClaims*> claims_;

  const KeySource* ambiguous_source_ = nullptr;
  bool is_body_unreadable_ = false;
  bool needs_body_ = false;
};

}  // namespace penstock::identity
