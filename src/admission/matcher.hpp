#pragma once

#include "admission/counter_key.hpp"
#include "admission/outcome.hpp"

// Works out a request's route, who sent it, and the counters that it meets. It touches no counter,
// and the same policy and request always give the same result.
namespace penstock::admission {

// One limit that a request meets.
struct MatchedLimit {
  const Limit* limit = nullptr;
  const Terms* terms = nullptr;
  // The route that brought it in.
  const Route* route = nullptr;
  identity::KeyLabel label;
  // Whose rate applies, if the limit's varies. The client is null unless it is listed.
  const identity::Client* rate_owner = nullptr;
  std::string_view plan;
};

// One of a route's limits that a request does not meet.
struct SkippedLimit {
  enum class Reason { preflight, exempt, condition, missing_key };

  const Limit* limit;
  Reason reason;
};

struct Identity {
  IpAddress address;
  // Null for a caller that is not listed.
  const identity::Client* client = nullptr;
  // What a verified token calls a caller that is not listed.
  std::string subject;
  // "pro", or "pro, team" if a token lists several.
  std::string plans;
};

// It points into the policy and at clients that it keeps alive, and at nothing else. Made to be
// reused.
struct MatchResult {
  // What becomes of the request if its limits admit it.
  Outcome outcome = Outcome::allowed;
  // For `bad_key` and `missing_key`.
  const identity::KeySource* faulty_source = nullptr;
  bool is_body_unreadable = false;
  // Set if a key may be in the body, which has not been read: the most of it to read. Until then,
  // only the limits that do not depend on it are matched.
  std::optional<std::size_t> body_limit;

  // Null when none matched.
  const Route* route = nullptr;
  bool is_preflight = false;
  bool has_dot_segments = false;
  // Whether the route has `request_headers` that the upstream is not to get: they may be secrets.
  bool omits_secret_headers = false;

  bool peer_is_trusted = false;
  // The address is always there. The client takes time to find, and is there only if asked for.
  Identity caller;

  std::vector<MatchedLimit> limits;
  // What to ask of each.
  std::vector<limit::CounterCheck> checks;
  std::vector<SkippedLimit> skipped;
  std::vector<identity::ClientRef> clients;
};

// One thread's buffers and caches. No result points into them.
struct MatchScratch {
  routing::RequestPath path;
  identity::CallerScratch caller;
  KeyBuilder key;
};

void match_request(const Policy& policy, const identity::Request& request, bool wants_client,
                   MatchScratch& scratch, MatchResult& result);

// For a call to `usage_path`: replaces the limits with every one, on any route, whose counter can
// be told from this request. It finds the caller's client and plans.
void match_usage(const Policy& policy, const identity::Request& request, MatchScratch& scratch,
                 MatchResult& result);

// All that the request tells of its caller, whether or not a limit needs it.
Identity identify(const Policy& policy, const identity::Request& request);

}  // namespace penstock::admission
