#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <tuple>
#include <unordered_map>
#include <vector>

#include "shared/batcher.hpp"

namespace penstock::shared {

// Tells the store what no request waits for: refunds, late costs, leases, and what this node
// admitted on its own. What the store cannot hear now is kept until it can, and is sent once.
class Adjuster final : Batcher::Sender {
 public:
  static constexpr std::size_t most_kept = 100'000;

  Adjuster(net::Loop& loop, Status& status, const Client& client, Batcher& batcher);
  ~Adjuster();

  // While it is kept, charges to one counter are summed. The sum grows no further than `most`.
  void send(Item item, limit::Units most = limit::unlimited);
  // Takes back part of a catch-up, if the store has yet to hear of it.
  void reduce(const Item& item, limit::Units units);
  // Sends what is kept for this counter, ahead of a decision on it.
  void catch_up_on(const Item& item);

  std::int64_t new_lease_name();
  // Renews the item's lease until a refund of it is sent.
  void hold_lease(const Item& item, bool store_has_it);

  void on_beat();
  bool keeps_any() const { return !kept_.empty(); }

 private:
  // An Batcher tag.
  enum Pace : std::size_t { at_once, paced };

  // The order in which a counter hears of them. A refund after a catch-up, which only fills the
  // counter, would free too much.
  enum class Turn { refund, catch_up, late_cost };

  struct Key {
    Key(const Item& item, Turn its_turn, std::int64_t its_receipt = 0)
        : counter(reinterpret_cast<std::uintptr_t>(item.limit.get()), item.fingerprint.high,
                  item.fingerprint.low),
          turn(its_turn),
          receipt(its_receipt),
          epoch(static_cast<std::int64_t>(item.order.epoch)) {}

    std::tuple<std::uintptr_t, std::uint64_t, std::uint64_t> counter;
    Turn turn;
    // Zero for a charge.
    std::int64_t receipt;
    std::int64_t epoch;

    friend auto operator<=>(const Key&, const Key&) = default;
  };

  struct Kept : Item {
    // For a catch-up.
    std::optional<UnsyncedKeys::Debt> debt;
  };

  struct Lease {
    Item item;
    SteadyTime renew_at;
  };

  bool try_send(Item& item, Pace pace);
  void keep(const Item& item, limit::Units most);
  void send_some();

  void on_answers(const Place& place, std::span<Answer> answers) override;
  void on_failure(std::size_t tag, std::span<const Item> items, Call::Failure failure) override;

  net::Loop& loop_;
  Status& status_;
  const Client& client_;
  Batcher& batcher_;
  std::map<Key, Kept> kept_;
  SteadyTime next_purge_;

  std::unordered_map<double, Lease> leases_;
  std::vector<double> leases_due_;
  std::uint64_t last_lease_name_;
  std::size_t paced_under_way_ = 0;
};

}  // namespace penstock::shared
