// The part of Counters that copies entries out of its tables and back in: for the state file, and
// for a process that takes over.

#include <algorithm>
#include <array>
#include <numeric>

#include "limit/counters.hpp"
#include "limit/shard.hpp"

namespace penstock::limit {
namespace {

using Kind = Records::Table;

constexpr std::array saved_tables{Kind::counts, Kind::bans};
constexpr std::array all_tables{Kind::counts, Kind::bans, Kind::unsettled, Kind::resets};

Table& table_of(Kind kind, Shard& shard) {
  const std::array tables{&shard.counts, &shard.bans, &shard.unsettled, &shard.resets};
  return *tables.at(std::to_underlying(kind));
}

Digest key_at(const Records& records, std::size_t index) {
  const Cell& key = records.cells[index];
  return {static_cast<std::uint64_t>(key.time), static_cast<std::uint64_t>(key.units)};
}

}  // namespace

Tick Counters::wall_offset(Kind kind, Instant now) const {
  if (shape_.follows_clock && kind == Kind::counts) return 0;
  return now.wall.time_since_epoch().count() - steady_tick(now);
}

std::size_t Counters::stride_of(const Records& records) const {
  return 1 + (records.table == Kind::counts ? width_of(shape_) : 1);
}

// A key with no state is written as one that has long expired.
void Counters::append(Records& records, const Digest& key, State state, Tick offset) const {
  const std::size_t end = records.cells.size() + stride_of(records);
  records.cells.push_back({static_cast<Tick>(key.high), static_cast<Units>(key.low)});
  for (const Cell& cell : state) records.cells.push_back({cell.time + offset, cell.units});
  records.cells.resize(end);
}

Records Counters::records_of(Kind kind, Shard& shard, Tick offset) const {
  const Table& table = table_of(kind, shard);
  Records records{kind};
  records.cells.reserve(table.size() * stride_of(records));
  table.for_each([&](const Digest& key, State state) { append(records, key, state, offset); });
  return records;
}

bool Counters::restore(const Records& records, Tick offset, Instant now) {
  const std::size_t stride = stride_of(records);
  const std::size_t count = records.cells.size() / stride;
  if (records.cells.size() % stride != 0) return false;
  const bool are_counts = records.table == Kind::counts;
  const Tick tick = are_counts ? tick_of(shape_, now) : steady_tick(now);
  // A copy is in the table's own order, in which keys would pile up at one end of a growing table.
  // Steps of the golden ratio visit them evenly.
  std::size_t step = count * 618 / 1000 + 1;
  while (count > 0 && std::gcd(step, count) != 1) ++step;

  for (std::size_t done = 0; done < count; ++done) {
    const std::size_t index = done * step % count * stride;
    const Digest key = key_at(records, index);
    const auto saved = std::span(records.cells).subspan(index + 1, stride - 1);
    Shard& shard = shard_of(key);
    const std::lock_guard lock(shard.mutex);
    Table& table = table_of(records.table, shard);
    State state = table.find(key);
    if (state.empty()) {
      if (saved[0].time <= tick + offset) continue;
      state = are_counts ? insert_count(shard, key, tick) : table.insert(key, tick);
    }
    std::ranges::transform(saved, state.begin(),
                           [&](const Cell& cell) { return Cell{cell.time - offset, cell.units}; });
    table.track_expiry(state);
    if (records.table == Kind::resets) shard.epoch = std::max(shard.epoch, state[0].units);
  }
  return true;
}

// Saving

void Counters::mark_all_changed() {
  if (!tracks_changes_) return;
  for_each_shard(shards_, [&](Shard& shard) {
    for (const Kind kind : saved_tables) {
      Table& table = table_of(kind, shard);
      if (!is_saved(kind)) continue;
      table.for_each([&](const Digest& key, State state) { table.mark_changed(key, state); });
    }
  });
}

std::vector<Records> Counters::take_changes(Instant now) {
  std::vector<Records> changes;
  if (!tracks_changes_) return changes;
  for_each_shard(shards_, [&](Shard& shard) {
    for (const Kind kind : saved_tables) {
      Table& table = table_of(kind, shard);
      const std::vector<Digest> keys = table.take_changed();
      if (keys.empty()) continue;
      Records& records = changes.emplace_back(kind);
      const Tick offset = wall_offset(kind, now);
      records.cells.reserve(keys.size() * stride_of(records));
      for (const Digest& key : keys) append(records, key, table.find(key), offset);
    }
  });
  return changes;
}

void Counters::requeue_changes(const Records& changes) {
  for (std::size_t index = 0; index < changes.cells.size(); index += stride_of(changes)) {
    const Digest key = key_at(changes, index);
    Shard& shard = shard_of(key);
    const std::lock_guard lock(shard.mutex);
    Table& table = table_of(changes.table, shard);
    if (const State state = table.find(key); !state.empty()) {
      table.mark_changed(key, state);
    } else if (!shard.resets.find(key).empty()) {
      // It has been swept away, but what the file holds of it has yet to run out.
      table.mark_gone(key);
    }
  }
}

std::vector<Records> Counters::copy(std::size_t part, Instant now) {
  std::vector<Records> copies;
  for_each_shard(shards_in(part, 1), [&](Shard& shard) {
    for (const Kind kind : saved_tables) {
      if (table_of(kind, shard).size() == 0 || !is_saved(kind)) continue;
      copies.push_back(records_of(kind, shard, wall_offset(kind, now)));
    }
  });
  return copies;
}

bool Counters::restore(const Records& records, Instant now) {
  return restore(records, wall_offset(records.table, now), now);
}

// Exporting

void Counters::set_exporting(bool is_exporting) {
  is_exporting_ = is_exporting;
  if (!is_exporting) export_changes();
}

void Counters::add_unexported(Shard& shard, const Digest& key) {
  shard.unexported.insert(key);
  has_unexported_ = true;
}

std::vector<Records> Counters::export_part(std::size_t part) {
  std::vector<Records> copies;
  for_each_shard(shards_in(part, 1), [&](Shard& shard) {
    for (const Kind kind : all_tables) {
      if (table_of(kind, shard).size() > 0) copies.push_back(records_of(kind, shard, 0));
    }
  });
  return copies;
}

std::vector<Records> Counters::export_changes() {
  std::vector<Records> changes;
  if (!has_unexported_.exchange(false)) return changes;
  for (const Kind kind : all_tables) changes.emplace_back(kind);
  for_each_shard(shards_, [&](Shard& shard) {
    for (const Digest& key : std::exchange(shard.unexported, {})) {
      for (Records& records : changes) {
        append(records, key, table_of(records.table, shard).find(key), 0);
      }
    }
  });
  return changes;
}

}  // namespace penstock::limit
