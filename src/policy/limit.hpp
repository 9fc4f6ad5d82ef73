#pragma once

#include <bitset>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "limit/rule.hpp"

namespace penstock::limit {
class Counters;
}

// A limit as the config describes it.
namespace penstock::policy {

struct Client;

// Where one part of a key comes from.
struct Source {
  enum class Kind : char { route, ip, client, header, query, cookie, path, jwt, body };

  Kind kind = Kind::ip;
  // What follows the colon. Lower case for a body field.
  std::string name;
  unsigned ipv4_bits = 32;
  unsigned ipv6_bits = 64;
  // Where it was written in `per`, which is kept sorted.
  std::size_t place = 0;

  bool can_be_absent() const {
    return kind != Kind::ip && kind != Kind::route && kind != Kind::path;
  }
  // As `per` spells it. Counters are saved under this text.
  std::string text() const;
};

// What to do with a request that lacks a key.
enum class Missing { ip, shared, skip, reject };

// A set of methods; empty for all of them. Upper case, with HEAD wherever GET is.
struct Methods {
  std::vector<std::string> names;

  bool contains(std::string_view method) const;
  // "GET,POST", leaving out the HEAD that comes with GET.
  std::string text() const;
};

struct Condition {
  struct Pattern {
    Source source;
    std::string glob;
  };
  Methods methods;
  std::vector<Pattern> patterns;
};

struct Cost {
  // The whole cost, or what is held until the response tells it.
  limit::Units units = 1;
  // The response's headers and JSON fields, which are summed.
  std::vector<std::string> headers;
  std::vector<std::string> json_fields;

  bool is_reservation() const { return !headers.empty() || !json_fields.empty(); }
};

using Statuses = std::bitset<600>;

// The terms on which requests are charged. A route may set its own for a named limit.
struct Terms {
  Cost cost;
  Condition when;
  // Null when every status counts.
  std::shared_ptr<const Statuses> count_statuses;
};

// What one plan, or one client, is given.
struct Allowance {
  limit::Units quota = 0;
  limit::Units capacity = 0;

  bool is_unlimited() const { return quota == limit::unlimited; }
};

inline constexpr std::string_view anonymous_plan = "anonymous";
inline constexpr std::string_view default_plan = "default";

struct Limit {
  std::string name;
  // The name as a quoted string, fit for a structured field and for JSON.
  std::string quoted_name;
  // Whom its counters belong to: its name if the config gives one, or else its route's.
  std::string owner;
  limit::Shape shape;
  // The period was given as a month, which `shape` cannot tell from 30 days.
  bool monthly = false;
  // For calendar windows, by Client::billing. The first is the limit's own.
  std::vector<std::shared_ptr<const limit::Calendar>> calendars;

  // For any plan that `plans` lacks.
  Allowance allowance;
  std::map<std::string, Allowance, std::less<>> plans;
  // A plan or a client's own rate may change the allowance.
  bool varies_by_client = false;

  // Empty for one counter that all callers share.
  std::vector<Source> per;
  Missing missing = Missing::ip;
  Terms terms;

  Duration jitter{};
  Duration max_wait{};
  Duration ban{};
  bool dry_run = false;
  bool per_node = false;
  std::optional<std::size_t> max_keys;

  // Set by Snapshot::bind().
  std::shared_ptr<limit::Counters> counters;
  // Its place in Snapshot::every_limit().
  std::size_t position = 0;

  // Of these plans, the one with the highest rate here; `default` if it names none of them.
  std::string_view best_plan(std::span<const std::string> names) const;
  // The client may be null.
  const Allowance& allowance_for(const Client* client, std::string_view plan) const;
  bool is_per(Source::Kind kind) const;
  // "ip+body:email", or "all".
  std::string per_text() const;
  std::string per_text_as_written() const;
  // Whether a part of the key that a request lacks is replaced by the caller's address.
  bool falls_back_on_address() const { return missing == Missing::ip && !is_per(Source::Kind::ip); }
  // "15min", or "month"; empty for concurrency.
  std::string period_text() const;
  // What its counters are kept under, across reloads and restarts.
  std::string identity() const;
};

struct LimitUse {
  const Limit* limit = nullptr;
  Terms terms;

  // Whether it turns away every request of this method that has no key, by 401 or by a rate of 0.
  bool refuses_all_without_key(std::string_view method) const;
};

}  // namespace penstock::policy
