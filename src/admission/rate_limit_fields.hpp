#pragma once

#include <span>
#include <string>

#include "http/reply.hpp"

#include "admission/context.hpp"

namespace penstock::admission {

// Tells a client how much it has left. The RateLimit fields follow
// draft-ietf-httpapi-ratelimit-headers-10, and are formatted nowhere else.
class RateLimitFields {
 public:
  RateLimitFields(const RequestContext& context, Instant now)
      : policy_(*context.policy),
        limits_(context.match.limits),
        entries_(context.decision.entries),
        now_(now) {}

  // For an admitted request. Of the upstream's X-RateLimit-* and ours, the tighter set stays.
  void add_to(http::ResponseHead& head) const;

  void write_refusal(const RefusalReply& refusal, http::Reply& reply) const;

 private:
  // Absent when the request can never fit.
  std::optional<std::int64_t> retry_after() const;
  std::int64_t seconds_to_reset(const limit::DecisionEntry& entry) const;
  const limit::DecisionEntry* tightest() const;
  bool has_tighter_duplicate(std::size_t index) const;
  std::string_view cache_key_of(const RefusalReply& refusal, std::string& buffer) const;
  void add_ietf_fields(http::ResponseHead& head, std::optional<std::int64_t> retry_after) const;
  void add_x_ratelimit_fields(http::ResponseHead& head) const;
  std::string_view problem(unsigned status, std::optional<std::int64_t> retry_after,
                           Arena& arena) const;

  const Policy& policy_;
  std::span<const MatchedLimit> limits_;
  std::span<const limit::DecisionEntry> entries_;
  Instant now_;
};

}  // namespace penstock::admission
