#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <tuple>
#include <unordered_map>
#include <vector>

#include "shared/batcher.hpp"

namespace penstock::shared {

// Sends what no request waits for: refunds, late costs, leases, and what this node
// admitted on its own. While the store is down these wait in a backlog. None is applied twice.
class BackgroundWriter final : Batcher::ResultHandler {
 public:
  static constexpr std::size_t max_backlog = 100'000;

  BackgroundWriter(net::Loop& loop, StoreStatus& status, const StoreBackend& backend,
                   Batcher& batcher)
      : loop_(loop), status_(status), backend_(backend), batcher_(batcher) {}
  ~BackgroundWriter();

  // In the backlog, charges to one counter are summed, up to `max_sum`.
  void send(BatchItem item, limit::Units max_sum = limit::unlimited);
  // Takes back part of a catch-up (what was charged here during an outage), if it is unsent.
  void reduce(const BatchItem& item, limit::Units units);
  // Sends this counter's backlog, ahead of a decision on it.
  void flush_backlog_of(const BatchItem& item);

  std::int64_t new_lease_id();
  // Renews the item's lease until a refund of it is sent.
  void hold_lease(const BatchItem& item, bool store_has_it);

  void on_tick();
  bool has_backlog() const { return !backlog_.empty(); }

 private:
  // The tag given to the batcher. Paced writes are sent a few at a time.
  enum Pace : std::size_t { immediate, paced };

  // In the order in which they are sent. A refund after a catch-up, which only fills the
  // counter, would free too much.
  enum class Kind { refund, catch_up, late_cost };

  struct BacklogKey {
    BacklogKey(const BatchItem& item, Kind its_kind, std::int64_t its_receipt = 0)
        : counter(reinterpret_cast<std::uintptr_t>(item.limit.get()), item.fingerprint.high,
                  item.fingerprint.low),
          kind(its_kind),
          receipt(its_receipt),
          epoch(static_cast<std::int64_t>(item.op.epoch)) {}

    std::tuple<std::uintptr_t, std::uint64_t, std::uint64_t> counter;
    Kind kind;
    // Zero for a charge.
    std::int64_t receipt;
    std::int64_t epoch;

    friend auto operator<=>(const BacklogKey&, const BacklogKey&) = default;
  };

  struct BacklogEntry : BatchItem {
    // For a catch-up.
    std::optional<UnsyncedKeys::Mark> mark;
  };

  struct Lease {
    BatchItem item;
    SteadyTime renew_at;
  };

  bool try_send(BatchItem& item, Pace pace);
  void add_to_backlog(const BatchItem& item, limit::Units max_sum);
  void send_some();

  void on_replies(const GroupPosition& position, std::span<CounterReply> replies) override;
  void on_failure(std::size_t tag, std::span<const BatchItem> items,
                  redis::CallError error) override;

  net::Loop& loop_;
  StoreStatus& status_;
  const StoreBackend& backend_;
  Batcher& batcher_;
  std::map<BacklogKey, BacklogEntry> backlog_;
  SteadyTime next_purge_;

  std::unordered_map<double, Lease> leases_;
  std::vector<double> leases_due_;
  std::uint64_t last_lease_id_ = Digester()("").high;
  std::size_t paced_in_flight_ = 0;
};

}  // namespace penstock::shared
