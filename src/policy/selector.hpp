#pragma once

#include <string>
#include <vector>

#include "http/path.hpp"
#include "policy/caller.hpp"
#include "policy/key.hpp"

namespace penstock::policy {

// The counters that a request meets, side by side: how to show each and what to ask of it.
struct Selection {
  std::vector<Charge>& charges;
  std::vector<limit::Claim>& claims;

  void clear() {
    charges.clear();
    claims.clear();
  }
};

// Works out a request's route and the counters that it meets. It touches no counter. Made to be
// reused, for one request at a time.
class Selector {
 public:
  // Returns null if no route takes the request, which is routed as if it had this method.
  const Route* begin(const Request& request, std::string_view method);

  bool has_dot_segments() const { return has_dot_segments_; }
  bool has_too_many_readings() const { return path_.has_too_many_quirks(); }
  bool asks_for_usage() const;
  Caller& caller() { return caller_; }
  // Set when the request is turned away for lack of this key.
  const Source* rejected_source() const { return rejected_source_; }
  // If so, only the limits that do not depend on the body have been selected.
  bool needs_body() const { return needs_body_; }
  // Whether anything but a dry run looks into the body.
  bool enforces_body_key() const;

  // Whether the route, or any other that a server might read the path as, needs a key.
  bool needs_key(const Route& route);

  // The route's limits, and those of any other that a server might read the path as.
  void select_limits(const Route& route, Selection selection);
  // The built-in limit alone, unless the route exempts the caller.
  void select_courtesy(const Route* route, Selection selection);
  // Every limit, on any route, whose counter can be told from this request. Returns false, and
  // selects none, for a caller that is rejected as unknown.
  [[nodiscard]] bool select_for_usage(Selection selection);

 private:
  PathReading route_of(const http::PlainPath& path) const;
  void for_each_other_reading(const Route& route, const auto& visit);
  bool matters(const Route& other, const Route& route, http::Quirks quirks) const;
  bool rejects_unknown(const Route& route);
  bool refuses_without_key(const Route& route);
  bool require_client();
  bool depended_on_body();
  void add_route(const Route& route, Selection selection);
  void add_use(const LimitUse& use, const Route& route, Selection selection);
  void add(const Limit& limit, const Terms& terms, const Route* route, Selection selection);
  bool make_key(const Limit& limit, const Route* route);
  bool add_key_part(const Source& source, const Route* route);
  void note_payer(Charge& charge);

  Request request_;
  std::string_view method_;
  std::string host_;
  std::string_view target_path_;
  // The path as it is spelled, which the caller reads until the next begin(), and each other
  // reading in turn.
  http::PlainPath path_;
  http::PlainPath other_path_;
  bool has_dot_segments_ = false;
  Arena arena_;
  Caller caller_;
  const Source* rejected_source_ = nullptr;
  bool needs_body_ = false;
  bool enforces_body_key_ = false;
  Key key_;
};

}  // namespace penstock::policy
