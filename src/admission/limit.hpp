#pragma once

#include <bitset>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "cost/cost.hpp"
#include "identity/clients.hpp"
#include "routing/methods.hpp"

namespace penstock::limit {
class Counters;
}

// A limit as the config describes it.
namespace penstock::admission {

// What to do with a request that lacks a key.
enum class Missing { ip, shared, skip, reject };

struct Condition {
  struct Pattern {
    identity::KeySource source;
    std::string glob;
  };
  routing::Methods methods;
  std::vector<Pattern> patterns;
};

using Statuses = std::bitset<600>;

// The terms on which requests are charged. A route may set its own for a named limit.
struct Terms {
  cost::Cost cost;
  Condition when;
  // Null when every status counts.
  std::shared_ptr<const Statuses> count_statuses;

  bool counts(unsigned status) const {
    return !count_statuses || (status < count_statuses->size() && count_statuses->test(status));
  }
};

struct Limit {
  std::string name;
  // The name as a quoted string, fit for a structured field and for JSON.
  std::string quoted_name;
  // Whom its counters belong to: its name if the config gives one, or else its route's.
  std::string owner;
  limit::Shape shape;
  // The period was given as a month, which `shape` cannot tell from 30 days.
  bool monthly = false;
  // Null unless its windows are calendar days, weeks or months.
  const limit::Calendar* calendar = nullptr;
  // A client's own time zone and reset day apply.
  bool follows_billing_cycle = false;
  // For any plan that `plans` lacks.
  limit::Allowance allowance;
  std::map<std::string, limit::Allowance, std::less<>> plans;

  // Empty for one counter that all callers share.
  std::vector<identity::KeySource> per;
  Missing missing = Missing::ip;
  Terms terms;

  Duration jitter{};
  Duration max_wait{};
  Duration ban{};
  bool dry_run = false;
  bool per_node = false;
  std::optional<std::size_t> max_keys;

  // Set by Policy::bind().
  std::shared_ptr<limit::Counters> counters;
  // Its place in Policy::every_limit().
  std::size_t position = 0;

  // Of these plans, the one with the highest rate here; `default` if it names none of them.
  std::string_view best_plan(std::span<const std::string> names) const;
  // The client may be null.
  const limit::Allowance& allowance_for(const identity::Client* client,
                                        std::string_view plan) const;
  const limit::Calendar* calendar_for(const identity::Client* client) const {
    const bool has_own = follows_billing_cycle && client != nullptr;
    return has_own ? &client->billing.apply_to(*calendar) : calendar;
  }
  bool is_per(identity::KeySource::Kind kind) const;
  // "ip+body:email", or "all".
  std::string per_text() const;
  std::string per_text_as_written() const;
  // Whether a part of the key that a request lacks is replaced by the caller's address.
  bool falls_back_on_address() const {
    return missing == Missing::ip && !is_per(identity::KeySource::Kind::ip);
  }
  // "15min", or "month"; empty for concurrency.
  std::string period_text() const;
  // What its counters are kept under, across reloads and restarts.
  std::string identity() const;
};

struct LimitUse {
  const Limit* limit = nullptr;
  Terms terms;

  // Whether it rejects every request of this method that has no key, by 401 or by a rate of 0.
  bool refuses_all_without_key(std::string_view method) const;
};

}  // namespace penstock::admission
