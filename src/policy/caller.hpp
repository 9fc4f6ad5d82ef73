#pragma once

#include <optional>
#include <span>
#include <string>

#include "http/message.hpp"
#include "policy/jwt.hpp"
#include "policy/request_values.hpp"
#include "policy/snapshot.hpp"

namespace penstock::policy {

struct Request {
  const Snapshot* snapshot = nullptr;
  const http::RequestHead* head = nullptr;
  const http::Peer* peer = nullptr;
  // Absent until it has been read.
  std::optional<std::string_view> body;
  WallTime time;
};

// One way to read a request's path, and the route that takes it when it is read so.
struct PathReading {
  // Null if none does.
  const Route* route = nullptr;
  std::span<const std::string_view> segments;

  // The segment that `{name}` captures; empty if the route has no such capture.
  std::string_view capture(std::string_view name) const;
};

// Answers questions about who sent a request, working out only what is asked. Made to be reused.
class Caller {
 public:
  struct Identity {
    // Null for a caller that is not listed.
    const Client* client = nullptr;
    // What a verified token calls a caller that is not listed.
    std::string subject;

    bool is_known() const { return client != nullptr || !subject.empty(); }
  };

  void begin(const Request& request);
  // Sets what `path:` sources read. The segments must stay in place until the next begin().
  void follow(const PathReading& reading);
  // Has them read another way for the length of one call, so that nothing is left pointing at it.
  void while_reading(const PathReading& other, const auto& action) {
    switch_to(other);
    action();
    switch_to(own_reading_);
  }

  const IpAddress& address();
  const Identity& identity();
  // In lower case: one, unless a token lists several. Holds as long as the identity does.
  std::span<const std::string> plans();
  // Empty when the request has none. Holds until the next call of any function here.
  std::string_view value(const Source& source);
  bool meets(const Condition& condition);
  bool is_exempt(const Route& route);

  // Set if the answers so far may not do, since a value was given twice, differently.
  const Source* ambiguous_source() const { return ambiguous_source_; }
  // The body could hold any value for that source, in a form that is not searched.
  bool is_body_unreadable() const { return is_body_unreadable_; }
  void forget_ambiguity();
  // Whether an answer since the last call depended on a body that has not been read.
  bool take_need_for_body();

 private:
  void find_values(const Source& source, ValueSink& sink);
  // Null unless the request has a good token.
  const JwtClaims* claims();
  std::string_view claim(const Source& source);
  void switch_to(const PathReading& reading);
  void identify();
  bool recognise(const Source& source, std::string_view key);
  std::span<const std::string> find_plans(const Identity& caller);

  Request request_;
  PathReading own_reading_;
  PathReading reading_;

  std::optional<IpAddress> address_;
  bool is_identified_ = false;
  Identity identity_;
  // Empty until they are asked for.
  std::span<const std::string> plans_;
  std::string plan_;
  std::optional<const JwtClaims*> claims_;
  const Source* ambiguous_source_ = nullptr;
  bool is_body_unreadable_ = false;
  bool needs_body_ = false;

  std::string value_;
  ValueFinder finder_;
  JwtCache tokens_;
};

}  // namespace penstock::policy
