#pragma once

#include <atomic>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/digest.hpp"
#include "limit/algorithm.hpp"
#include "limit/event_counts.hpp"

namespace penstock::limit {

struct Shard;

// Entries copied out of one of a limit's tables.
struct Records {
  // As in Shard. The numbers are part of the handover's format.
  enum class Table : std::uint8_t { counts = 0, bans = 1, unsettled = 2, resets = 3 };

  Table table = Table::counts;
  // For each in turn: its key, in the room of one cell, and then its state.
  std::vector<Cell> cells;
};

// One limit's counters, shared by all workers. Safe from any thread.
class Counters : public std::enable_shared_from_this<Counters> {
 public:
  // Sweeping and copying can be done one such part of the keys at a time.
  static constexpr std::size_t part_count = 256;
  static constexpr std::size_t default_max_keys = 10'000'000;

  Counters(std::string identity, const Shape& shape, const Digester& digester);
  ~Counters();

  const std::string& identity() const { return identity_; }
  const Shape& shape() const { return shape_; }
  const Digester& digester() const { return digester_; }
  // The key of the counter that all callers share.
  const Digest& shared_key() const { return shared_key_; }
  EventCounts& events() { return events_; }

  std::size_t size() const { return size_.load(std::memory_order_relaxed); }
  std::size_t max_keys() const { return max_keys_.load(std::memory_order_relaxed); }
  bool full() const { return size() >= max_keys(); }
  void set_max_keys(std::size_t most) { max_keys_ = most; }
  std::size_t table_count() const { return shards_.size(); }
  std::size_t ban_count() const;
  bool empty() const { return size() == 0 && ban_count() == 0; }

  // The key of a counter or a ban whose high half ends in these bits, at least 12 of them.
  std::optional<Digest> find_key(std::uint64_t ending, std::uint64_t mask);

  // Forgets what has expired, in some of the parts or in all.
  void sweep(Instant now, std::size_t first_part = 0, std::size_t parts = part_count);
  // Clears a key's counter and its ban. Concurrency counts are kept.
  void reset(const Digest& key, Instant now);

  // Overwrites a key's counter and ban with the shared store's, if there is room for the key.
  void overwrite(const Digest& key, std::span<const Cell> cells, Duration banned_for, Instant now);

  // Whether counts outlast a restart. Bans always do.
  static bool is_durable(const Shape& shape) { return shape.period > std::chrono::minutes(1); }
  // From now on, records what has to be saved. Saved records have every time on the wall clock.
  void track_changes() { tracks_changes_ = true; }
  std::vector<Records> take_changes(Instant now);
  // For a state file that is new or incomplete.
  void mark_all_changed();
  // For changes that could not be saved: they will be taken again.
  void requeue_changes(const Records& changes);
  // All that has to be saved of one part, changed or not.
  std::vector<Records> copy(std::size_t part, Instant now);
  // Later records replace earlier ones. Returns false if they do not fit the shape.
  bool restore(const Records& records, Instant now);

  // For another process on this machine, which is given every table, with times as they are. While
  // they are being exported, the keys that change are noted, to be exported again.
  void set_exporting(bool is_exporting);
  std::vector<Records> export_part(std::size_t part);
  std::vector<Records> export_changes();
  bool import(const Records& records, Instant now) { return restore(records, 0, now); }

  // Of a concurrency limit: each key with its requests in flight.
  std::vector<std::pair<Digest, Units>> slots_in_use() const;

  // The rest is for LocalStore, which holds the shard's lock for all but shard_of().
  Shard& shard_of(const Digest& key) {
    Shard* const shard = shards_[index_of(key)].load(std::memory_order_acquire);
    return shard != nullptr ? *shard : make_shard(index_of(key));
  }
  State insert_count(Shard& shard, const Digest& key, Tick now);
  void on_count_changed(Shard& shard, const Digest& key, State state);
  void mark_for_export(Shard& shard, const Digest& key) {
    if (is_exporting_) add_unexported(shard, key);
  }
  void sweep_counts(Shard& shard, Tick now);
  void ban(Shard& shard, const Digest& key, SteadyTime now, Duration length);

 private:
  std::size_t index_of(const Digest& key) const { return key.high & (shards_.size() - 1); }
  std::span<const std::atomic<Shard*>> shards_in(std::size_t first_part, std::size_t parts) const;
  std::size_t stride_of(const Records& records) const;
  void append(Records& records, const Digest& key, State state, Tick offset) const;
  bool restore(const Records& records, Tick offset, Instant now);
  void add_unexported(Shard& shard, const Digest& key);
  Shard& make_shard(std::size_t index);
  Tick wall_offset(Records::Table kind, Instant now) const;
  bool is_saved(Records::Table kind) const {
    return kind == Records::Table::bans || is_durable(shape_);
  }
  Records records_of(Records::Table kind, Shard& shard, Tick offset) const;

  std::string identity_;
  Shape shape_;
  Digester digester_;
  Digest shared_key_;
  std::atomic<bool> tracks_changes_ = false;
  std::atomic<bool> is_exporting_ = false;
  std::atomic<bool> has_unexported_ = false;
  std::atomic<std::size_t> max_keys_ = default_max_keys;
  // Made when first used: most limits have few keys, and a config may have thousands of limits.
  std::vector<std::atomic<Shard*>> shards_;
  std::atomic<std::size_t> size_ = 0;
  EventCounts events_;
};

}  // namespace penstock::limit
