#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "base/arena.hpp"
#include "base/ip.hpp"
#include "http/fields.hpp"

// Requests and responses as the gateway sees them, whatever protocol version carried them.
namespace penstock::http {

// The most that a head, or a trailer section, may hold.
inline constexpr std::size_t max_head_size = 64 * 1024;
inline constexpr std::size_t max_field_count = 1000;

// Framing and hop-by-hop fields never appear in `fields`: a codec reads them off the wire and
// writes its own. Every view points into `arena`, or at text that outlives the request.
struct Head {
  Fields fields;
  Arena arena;
  std::optional<std::uint64_t> content_length;
  // Whether data may follow. A reply to HEAD has a length and no body.
  bool has_body = false;
  // The protocol that a request asks to switch to, or that a 101 switches to.
  std::string_view upgrade;

  // Adds copies of the fields, which then last as long as the head.
  void copy_fields(const Fields& source);
  // Merges all fields with this id into one.
  void join_fields(FieldId id, std::string_view separator);
  std::size_t memory() const { return fields.memory() + arena.memory(); }
  void clear();
};

struct RequestHead : Head {
  std::string_view method;
  // The path and query as the client sent them, starting with a slash; or `*`.
  std::string_view target;
  // "1.0", "1.1" or "2", for `Via` and logs alone.
  std::string_view version;
  // The client sent `TE: trailers`, which gRPC servers insist on.
  bool accepts_trailers = false;

  // Whether it could take long to route and to decide. Few heads are that large.
  bool may_be_costly(std::size_t size) const { return size > 4096 || target.size() > 128; }

  // With its port, if one was given. Empty when an HTTP/1.0 client sent none.
  std::string_view host() const { return fields.find(FieldId::host).value_or(""); }
  std::string_view path() const { return target.substr(0, target.find('?')); }
  // Without the question mark.
  std::string_view query() const {
    return target.substr(std::min(target.size(), path().size() + 1));
  }

  // NOLINTNEXTLINE(bugprone-derived-method-shadowing-base-method): it extends Head::clear.
  void clear();
};

struct ResponseHead : Head {
  unsigned status = 0;
  // Empty for the usual phrase.
  std::string_view reason;

  bool is_interim() const { return status < 200 && status != 101; }
  bool allows_body() const { return status >= 200 && status != 204 && status != 304; }
  // A 304 may give the length of the cached body. 1xx and 204 must not have a length.
  void drop_forbidden_length() {
    if (!allows_body() && status != 304) content_length.reset();
  }

  // NOLINTNEXTLINE(bugprone-derived-method-shadowing-base-method): it extends Head::clear.
  void clear();
};

// The other end of a client's connection.
struct Peer {
  IpAddress address;
  // `address` as text, formatted once per connection.
  std::string address_text;
  bool secure = false;
};

}  // namespace penstock::http
