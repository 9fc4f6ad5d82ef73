#include "admission/rate_limit_fields.hpp"

#include <algorithm>
#include <array>

#include "admission/reply_cache.hpp"
#include "base/text.hpp"

namespace penstock::admission {
namespace {

using http::FieldId;
using limit::DecisionEntry;
using std::chrono::seconds;
using namespace std::string_view_literals;

std::int64_t whole_seconds(Duration duration) {
  return std::chrono::ceil<seconds>(duration).count();
}

bool is_shown(const DecisionEntry& entry) {
  return !entry.check.dry_run && entry.rule().quota != limit::unlimited;
}

// For a limit that refused, "more" means enough for this request.
Duration time_to_more(const DecisionEntry& entry) {
  if (entry.check.is_concurrency()) return seconds(entry.refuses() ? 1 : 0);
  return entry.refuses() && entry.result.wait != limit::never ? entry.result.wait
                                                              : entry.result.usage.reset;
}

std::int64_t epoch_of_reset(const DecisionEntry& entry) {
  return whole_seconds(entry.result.as_of.wall.time_since_epoch() + time_to_more(entry));
}

// Greater for the limit that a client most needs to heed.
auto tightness(const DecisionEntry& entry) {
  if (entry.refuses()) return std::tuple(2, limit::Units{0}, entry.result.wait);
  return std::tuple(entry.check.is_concurrency() ? 0 : 1, -entry.result.usage.remaining,
                    entry.result.usage.reset);
}

// Joins a list's items. One item, the usual case, is written once.
void append_item(std::string_view& list, Arena& arena, const auto&... parts) {
  list = list.empty() ? arena.join(parts...) : arena.join(list, ", ", parts...);
}

}  // namespace

std::int64_t RateLimitFields::seconds_to_reset(const DecisionEntry& entry) const {
  const Duration elapsed = std::max(now_.steady - entry.result.as_of.steady, Duration());
  return whole_seconds(std::max(time_to_more(entry) - elapsed, Duration()));
}

std::optional<std::int64_t> RateLimitFields::retry_after() const {
  std::int64_t longest = 1;
  for (const DecisionEntry& entry : entries_) {
    if (!entry.refuses()) continue;
    if (entry.result.wait == limit::never) return std::nullopt;
    longest = std::max(longest, seconds_to_reset(entry));
  }
  return longest;
}

const DecisionEntry* RateLimitFields::tightest() const {
  const DecisionEntry* tightest = nullptr;
  for (const DecisionEntry& entry : entries_) {
    if (is_shown(entry) && (tightest == nullptr || tightness(entry) > tightness(*tightest))) {
      tightest = &entry;
    }
  }
  return tightest;
}

// Two readings of a path can meet two counters of one limit, which a client knows by one name.
bool RateLimitFields::has_tighter_duplicate(std::size_t index) const {
  for (std::size_t other = 0; other < entries_.size(); ++other) {
    if (other != index && limits_[other].limit == limits_[index].limit &&
        std::pair(tightness(entries_[other]), other) >
            std::pair(tightness(entries_[index]), index)) {
      return true;
    }
  }
  return false;
}

void RateLimitFields::add_to(http::ResponseHead& head) const {
  add_ietf_fields(head, std::nullopt);
  add_x_ratelimit_fields(head);
}

void RateLimitFields::add_ietf_fields(http::ResponseHead& head,
                                      std::optional<std::int64_t> retry_after) const {
  if (!policy_.sends_ietf_fields) return;
  std::string_view policies;
  std::string_view usages;
  for (std::size_t index = 0; index < entries_.size(); ++index) {
    const DecisionEntry& entry = entries_[index];
    if (!is_shown(entry) || has_tighter_duplicate(index)) continue;
    const std::string& name = limits_[index].limit->quoted_name;
    const limit::Units quota = entry.rule().quota;
    const limit::Usage& usage = entry.result.usage;

    if (entry.check.is_concurrency()) {
      append_item(policies, head.arena, name, ";q="sv, quota, R"(;qu="concurrent-requests")");
    } else if (usage.window % seconds(1) == Duration()) {
      append_item(policies, head.arena, name, ";q="sv, quota, ";w="sv, usage.window / seconds(1));
    } else {
      append_item(policies, head.arena, name, ";q="sv, quota);
    }

    // A time later than Retry-After would contradict it, and comes from a limit that has room.
    const std::int64_t reset = seconds_to_reset(entry);
    if ((entry.check.is_concurrency() && !entry.refuses()) || reset > retry_after.value_or(reset)) {
      append_item(usages, head.arena, name, ";r="sv, usage.remaining);
    } else {
      append_item(usages, head.arena, name, ";r="sv, usage.remaining, ";t="sv, reset);
    }
  }
  if (policies.empty()) return;
  head.fields.add(http::Field{"RateLimit-Policy", policies});
  head.fields.add(http::Field{"RateLimit", usages});
}

void RateLimitFields::add_x_ratelimit_fields(http::ResponseHead& head) const {
  const DecisionEntry* const entry = policy_.sends_x_ratelimit_fields ? tightest() : nullptr;
  if (entry == nullptr) return;
  if (head.fields.has(FieldId::x_ratelimit)) {
    const auto theirs =
        parse_number<limit::Units>(head.fields.find("X-RateLimit-Remaining").value_or(""));
    if (theirs && *theirs < entry->result.usage.remaining) return;
    head.fields.remove(FieldId::x_ratelimit);
  }
  const auto add = [&](std::string_view name, std::int64_t number) {
    head.fields.add({name, head.arena.join(number), FieldId::x_ratelimit});
  };
  add("X-RateLimit-Limit", entry->rule().capacity);
  add("X-RateLimit-Remaining", entry->result.usage.remaining);
  add("X-RateLimit-Reset", epoch_of_reset(*entry));
}

std::string_view RateLimitFields::problem(unsigned status, std::optional<std::int64_t> retry_after,
                                          Arena& arena) const {
  std::string_view violated;
  for (std::size_t index = 0; index < entries_.size(); ++index) {
    if (entries_[index].refuses()) append_item(violated, arena, limits_[index].limit->quoted_name);
  }
  constexpr std::string_view opening =
      R"({"type":"https://iana.org/assignments/http-problem-types#quota-exceeded",)"
      R"("title":"Too Many Requests","status":)";
  return arena.join(opening, status, R"(,"violated-policies":[)", violated, "]",
                    retry_after ? arena.join(R"(,"retry_after":)", *retry_after) : "", "}\n");
}

// All that a refusal's rate-limit fields and problem document depend on, as bytes.
std::string_view RateLimitFields::cache_key_of(const RefusalReply& refusal,
                                               std::string& buffer) const {
  buffer.clear();
  const auto note = [&buffer](auto... numbers) {
    const std::array words{static_cast<std::int64_t>(numbers)...};
    buffer.append(reinterpret_cast<const char*>(words.data()), sizeof(words));
  };
  note(refusal.status, refusal.body.has_value(), policy_.sends_ietf_fields,
       policy_.sends_x_ratelimit_fields);
  const DecisionEntry* const tightest_entry = tightest();
  for (std::size_t index = 0; index < entries_.size(); ++index) {
    const DecisionEntry& entry = entries_[index];
    const std::string& name = limits_[index].limit->quoted_name;
    note(is_shown(entry), has_tighter_duplicate(index), &entry == tightest_entry, entry.refuses(),
         entry.check.is_concurrency(), entry.result.wait == limit::never, entry.rule().quota,
         entry.rule().capacity, entry.result.usage.remaining, entry.result.usage.window.count(),
         name.size(), seconds_to_reset(entry),
         &entry == tightest_entry ? epoch_of_reset(entry) : 0);
    buffer += name;
  }
  return buffer;
}

void RateLimitFields::write_refusal(const RefusalReply& refusal, http::Reply& reply) const {
  thread_local ReplyCache cache;
  thread_local std::string cache_key;
  http::ResponseHead& head = reply.head;
  cache.write(cache_key_of(refusal, cache_key), reply, [&] {
    const auto wait = retry_after();
    if (wait) head.fields.add(http::Field{"Retry-After", head.arena.join(*wait)});
    add_ietf_fields(head, wait);
    add_x_ratelimit_fields(head);
    if (!refusal.body) reply.body = problem(refusal.status, wait, head.arena);
  });
  head.status = refusal.status;
  head.fields.add({"Content-Type", refusal.content_type, FieldId::content_type});
  if (refusal.body) reply.body = *refusal.body;
}

}  // namespace penstock::admission
