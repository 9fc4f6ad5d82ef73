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

std::int64_t seconds_to_reset(const DecisionEntry& entry, Instant now) {
  const Duration elapsed = std::max(now.steady - entry.result.as_of.steady, Duration());
  return whole_seconds(std::max(time_to_more(entry) - elapsed, Duration()));
}

// Absent when the request can never fit.
std::optional<std::int64_t> find_retry_after(const RequestContext& context) {
  std::int64_t longest = 1;
  for (const DecisionEntry& entry : context.decision.entries) {
    if (!entry.refuses()) continue;
    if (entry.result.wait == limit::never) return std::nullopt;
    longest = std::max(longest, seconds_to_reset(entry, context.decided_at));
  }
  return longest;
}

const DecisionEntry* find_tightest(const RequestContext& context) {
  const DecisionEntry* tightest = nullptr;
  for (const DecisionEntry& entry : context.decision.entries) {
    if (is_shown(entry) && (tightest == nullptr || tightness(entry) > tightness(*tightest))) {
      tightest = &entry;
    }
  }
  return tightest;
}

// Two readings of a path can meet two counters of one limit, which a client knows by one name.
bool has_tighter_duplicate(const RequestContext& context, std::size_t index) {
  const auto& entries = context.decision.entries;
  const auto& limits = context.match.limits;
  for (std::size_t other = 0; other < entries.size(); ++other) {
    if (other != index && limits[other].limit == limits[index].limit &&
        std::pair(tightness(entries[other]), other) > std::pair(tightness(entries[index]), index)) {
      return true;
    }
  }
  return false;
}

void add_ietf_fields(const RequestContext& context, http::ResponseHead& head, Instant now,
                     std::optional<std::int64_t> retry_after) {
  if (!context.policy->sends_ietf_fields) return;
  std::string_view policies;
  std::string_view usages;
  for (const auto& [index, entry] : std::views::enumerate(context.decision.entries)) {
    if (!is_shown(entry) || has_tighter_duplicate(context, index)) continue;
    const std::string& name = context.match.limits[index].limit->quoted_name;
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
    const std::int64_t reset = seconds_to_reset(entry, now);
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

void add_x_ratelimit_fields(const RequestContext& context, http::ResponseHead& head) {
  const auto* entry = context.policy->sends_x_ratelimit_fields ? find_tightest(context) : nullptr;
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

std::string_view problem(const RequestContext& context, unsigned status,
                         std::optional<std::int64_t> retry_after, Arena& arena) {
  std::string_view violated;
  for (const auto& [matched, entry] : context.limits()) {
    if (entry.refuses()) append_item(violated, arena, matched.limit->quoted_name);
  }
  constexpr std::string_view opening =
      R"({"type":"https://iana.org/assignments/http-problem-types#quota-exceeded",)"
      R"("title":"Too Many Requests","status":)";
  return arena.join(opening, status, R"(,"violated-policies":[)", violated, "]",
                    retry_after ? arena.join(R"(,"retry_after":)", *retry_after) : "", "}\n");
}

// All that a refusal's rate-limit fields and problem document depend on, as bytes.
std::string_view cache_key_of(const RequestContext& context, const RefusalReply& refusal,
                              std::string& buffer) {
  buffer.clear();
  const auto append = [&buffer](auto... numbers) {
    const std::array words{static_cast<std::int64_t>(numbers)...};
    buffer.append(reinterpret_cast<const char*>(words.data()), sizeof(words));
  };
  append(refusal.status, refusal.body.has_value(), context.policy->sends_ietf_fields,
         context.policy->sends_x_ratelimit_fields);
  const DecisionEntry* const tightest_entry = find_tightest(context);
  for (const auto& [index, entry] : std::views::enumerate(context.decision.entries)) {
    const std::string& name = context.match.limits[index].limit->quoted_name;
    append(is_shown(entry), has_tighter_duplicate(context, index), &entry == tightest_entry,
           entry.refuses(), entry.check.is_concurrency(), entry.result.wait == limit::never,
           entry.rule().quota, entry.rule().capacity, entry.result.usage.remaining,
           entry.result.usage.window.count(), name.size(),
           seconds_to_reset(entry, context.decided_at),
           &entry == tightest_entry ? epoch_of_reset(entry) : 0);
    buffer += name;
  }
  return buffer;
}

}  // namespace

void add_limit_fields(const RequestContext& context, http::ResponseHead& head, Instant now) {
  add_ietf_fields(context, head, now, std::nullopt);
  add_x_ratelimit_fields(context, head);
}

void write_refusal(const RequestContext& context, const RefusalReply& refusal, http::Reply& reply) {
  thread_local ReplyCache cache;
  thread_local std::string cache_key;
  http::ResponseHead& head = reply.head;
  cache.write(cache_key_of(context, refusal, cache_key), reply, [&] {
    const auto wait = find_retry_after(context);
    if (wait) head.fields.add(http::Field{"Retry-After", head.arena.join(*wait)});
    add_ietf_fields(context, head, context.decided_at, wait);
    add_x_ratelimit_fields(context, head);
    if (!refusal.body) reply.body = problem(context, refusal.status, wait, head.arena);
  });
  head.status = refusal.status;
  head.fields.add({"Content-Type", refusal.content_type, FieldId::content_type});
  if (refusal.body) reply.body = *refusal.body;
}

}  // namespace penstock::admission
