#include "shared/batcher.hpp"

#include <algorithm>
#include <cassert>

#include "base/text.hpp"
#include "limit/counters.hpp"

namespace penstock::shared {
namespace {

// Work is Redis's time, in units of one op on a counter with few cells. Redis serves nobody else
// during a call, and a full one takes it a millisecond or two.
constexpr std::size_t work_per_call = 256;
constexpr std::size_t work_of_empty_call = 3;
constexpr std::size_t max_work_in_flight = 2 * work_per_call;
constexpr std::size_t max_unsent_work = 500'000;
constexpr std::size_t max_requests_per_group = 10'000;
// How long the next call is delayed: while the last is in flight, and per request that it had.
constexpr Duration delay_while_in_flight = std::chrono::milliseconds(1);
constexpr Duration delay_per_request = std::chrono::microseconds(12);
constexpr Duration max_batch_delay = std::chrono::milliseconds(2);
// A call with fewer requests is no sign of load.
constexpr std::size_t min_requests_under_load = 8;

std::size_t work_of(const BatchItem& item) { return 1 + item.op.width / 6U; }

bool is_same_request(const BatchItem& left, const BatchItem& right) {
  return left.limit == right.limit && left.caller == right.caller && left.op == right.op;
}

}  // namespace

class Batcher::Batch final : public redis::ScriptCall {
 public:
  explicit Batch(Batcher& batcher) : batcher_(batcher) {}

  bool is_full() const { return work_ >= work_per_call; }

  // It is about to be sent, so nothing more may join it.
  void seal() {
    is_sealed_ = true;
    batcher_.unsent_work_ -= work_;
    batcher_.work_in_flight_ += work_;
    batcher_.last_requests_ += members_.size();
  }

  std::size_t add_group(ScriptAction action, std::span<const BatchItem> items) {
    std::size_t work = groups_.empty() ? work_of_empty_call : 0;
    for (const BatchItem& item : items) work += work_of(item);
    work_ += work;
    batcher_.unsent_work_ += work;
    groups_.push_back({action, items_.size(), items.size()});
    items_.insert(items_.end(), items.begin(), items.end());
    slot = items.front().slot;
    return groups_.size() - 1;
  }

  bool can_merge(std::size_t index, std::span<const BatchItem> items) const {
    if (is_sealed_ || index >= groups_.size()) return false;
    const OpGroup& group = groups_[index];
    return group.action == ScriptAction::decide && group.members < max_requests_per_group &&
           std::ranges::equal(items_of(group), items, is_same_request);
  }

  void join(std::size_t group, ResultHandler& handler, std::size_t tag) {
    members_.push_back({&handler, tag, group, groups_[group].members++});
  }

  void add_arguments(std::vector<std::string_view>& command) override {
    write_program();
    keys_.clear();
    for (const BatchItem& item : items_)
      append_counter_key(keys_, item.limit->key_prefix, item.caller);
    key_count_ = Digits(items_.size());
    command.push_back(key_count_.view());
    // Under one config, all keys have the same length.
    const std::size_t size = keys_.size() / items_.size();
    for (std::size_t at = 0; at < keys_.size(); at += size) command.emplace_back(&keys_[at], size);
    command.emplace_back(program_);
  }

  bool on_reply(std::string_view bytes) override {
    ScriptReplyReader reader(bytes);
    if (!read(reader)) return false;
    batcher_.backend_.record_time(reader.now());
    std::vector<CounterReply>& replies = batcher_.replies_;
    for (auto [item, reply] : std::views::zip(items_, replies)) batcher_.update_copy(item, reply);
    for (const GroupMember& member : members_) {
      const OpGroup& group = groups_[member.group];
      member.handler->on_replies({member.tag, member.rank, group.admitted},
                                 std::span(replies).subspan(group.first, group.size));
    }
    recycle();
    return true;
  }

  void on_failure(redis::CallError error) override {
    for (const GroupMember& member : members_) {
      member.handler->on_failure(member.tag, items_of(groups_[member.group]), error);
    }
    recycle();
  }

  redis::OnLateReply on_timeout() override {
    return [copy = *this](std::string_view bytes) mutable { copy.on_late_reply(bytes); };
  }

 private:
  struct OpGroup {
    ScriptAction action;
    std::size_t first;
    std::size_t size;
    std::size_t members = 0;
    std::size_t admitted = 0;

    std::size_t requests() const { return action == ScriptAction::decide ? members : 0; }
  };

  struct GroupMember {
    ResultHandler* handler;
    std::size_t tag;
    std::size_t group;
    std::size_t rank;
  };

  std::span<const BatchItem> items_of(const OpGroup& group) const {
    return std::span(items_).subspan(group.first, group.size);
  }

  bool fits_same_run(const OpGroup& one, const OpGroup& other) const {
    return one.action == other.action && one.requests() == other.requests() &&
           std::ranges::equal(items_of(one), items_of(other), {}, &BatchItem::op, &BatchItem::op);
  }

  void write_program() {
    program_.clear();
    for (auto run = groups_.begin(); run != groups_.end();) {
      const auto end = std::find_if_not(
          run + 1, groups_.end(), [&](const OpGroup& next) { return fits_same_run(*run, next); });
      append(program_, RunHeader{run->action, static_cast<std::uint16_t>(run->requests()),
                                 static_cast<std::uint16_t>(run->size),
                                 static_cast<std::uint16_t>(end - run)});
      for (const BatchItem& item : items_of(*run)) append(program_, item.op);
      run = end;
    }
  }

  // Into the batcher's `replies_`. Returns false if the reply does not match the call.
  bool read(ScriptReplyReader& reader) {
    std::vector<CounterReply>& replies = batcher_.replies_;
    if (replies.size() < items_.size()) replies.resize(items_.size());
    for (OpGroup& group : groups_) {
      group.admitted = group.requests();
      for (std::size_t at = group.first; at < group.first + group.size; ++at) {
        reader.read(items_[at].op, replies[at]);
        if (items_[at].op.dry_run == 0) group.admitted = std::min(group.admitted, replies[at].room);
      }
    }
    return !reader.is_truncated() && reader.rest().empty();
  }

  // Refunds what the call charged; its members are gone. Leases were released when it failed.
  void on_late_reply(std::string_view bytes) {
    ScriptReplyReader reader(bytes);
    if (!read(reader)) return;
    for (const OpGroup& group : groups_) {
      for (std::size_t at = group.first; at < group.first + group.size; ++at) {
        const CounterReply& reply = batcher_.replies_[at];
        const auto charged = static_cast<double>(std::min(group.admitted, reply.room));
        CounterOp& op = items_[at].op;
        if (charged == 0 || op.is_lease()) continue;
        op.cost *= charged;
        op.unsettled *= charged;
        op = op.adjusted_to(0, reply.receipt(op, 0), reply.epoch);
        batcher_.on_late_charge_(items_[at]);
      }
    }
  }

  void recycle() {
    batcher_.work_in_flight_ -= std::exchange(work_, 0);
    items_.clear();
    groups_.clear();
    members_.clear();
    is_sealed_ = false;
    batcher_.spare_.push_back(this);
    if (!batcher_.unsent_.empty()) batcher_.loop_.defer_to_next_turn(batcher_.maybe_flush_);
  }

  Batcher& batcher_;
  std::vector<BatchItem> items_;
  std::vector<OpGroup> groups_;
  std::vector<GroupMember> members_;
  std::size_t work_ = 0;
  bool is_sealed_ = false;
  Digits key_count_{0};
  std::string keys_;
  std::string program_;
};

Batcher::Batcher(net::Loop& loop, StoreBackend& backend, const UnsyncedKeys& unsynced_keys,
                 OnLateCharge on_late_charge)
    : loop_(loop),
      backend_(backend),
      unsynced_keys_(unsynced_keys),
      on_late_charge_(std::move(on_late_charge)),
      flush_timer_(loop, [this] { maybe_flush(); }) {}

Batcher::~Batcher() = default;

bool Batcher::locate(BatchItem& item) {
  if (unsent_work_ >= max_unsent_work) {
    overflows_.warn(loop_.now().steady, "the store cannot keep up, so on_failure applies");
    return false;
  }
  item.caller = backend_.secret.caller_of(item.fingerprint);
  item.slot = backend_.client.is_cluster() ? slot_of(item.caller) : 0;
  return backend_.secret.is_known() && backend_.client.usable_primary(item.slot) != nullptr;
}

void Batcher::add(ScriptAction action, std::span<const BatchItem> items, ResultHandler& handler,
                  std::size_t tag) {
  assert(!items.empty() && items.front().slot == items.back().slot);
  std::uint64_t hash = 0;
  std::uint64_t adjusted = 0;
  for (const BatchItem& item : items) {
    hash += item.key.high;
    std::uint64_t& last = last_adjustments_[item.key.high % last_adjustments_.size()];
    if (action != ScriptAction::decide) last = last_serial_ + 1;
    adjusted = std::max(adjusted, last);
  }
  RecentGroup& recent = recent_groups_[hash % recent_groups_.size()];
  // Merging moves a request forward, which must not take it past a charge or a refund.
  if (recent.serial <= adjusted || !recent.batch->can_merge(recent.group, items)) {
    recent.serial = ++last_serial_;
    recent.batch = &batch_with_room();
    recent.group = recent.batch->add_group(action, items);
  }
  recent.batch->join(recent.group, handler, tag);
  if (!is_delaying_ || unsent_work_ >= work_per_call) loop_.defer_to_next_turn(maybe_flush_);
}

Batcher::Batch& Batcher::batch_with_room() {
  if (unsent_.empty() || unsent_.back()->is_full() || backend_.client.is_cluster()) {
    if (spare_.empty())
      spare_.push_back(batches_.emplace_back(std::make_unique<Batch>(*this)).get());
    unsent_.push_back(spare_.back());
    spare_.pop_back();
  }
  return *unsent_.back();
}

// A call costs both sides far more than a request does, so the busier the worker, the longer it
// waits for more. The delay per request is less than it takes to serve one, so it caps no rate.
SteadyTime Batcher::flush_time() const {
  Duration delay{};
  if (last_requests_ >= min_requests_under_load) {
    delay = std::min<Duration>(delay_per_request * last_requests_, max_batch_delay);
  }
  if (work_in_flight_ > 0 && !backend_.client.is_cluster())
    delay = std::max(delay, delay_while_in_flight);
  return last_sent_ + delay;
}

void Batcher::maybe_flush() {
  if (unsent_.empty()) return;
  const SteadyTime end = flush_time();
  is_delaying_ = unsent_work_ < work_per_call && loop_.now().steady < end;
  is_delaying_ ? flush_timer_.set_no_later_than(end) : flush();
}

void Batcher::flush() {
  last_sent_ = loop_.now().steady;
  last_requests_ = 0;
  auto next = unsent_.begin();
  while (next != unsent_.end() && work_in_flight_ < max_work_in_flight) (*next++)->seal();
  // A batch that fails at once may cause new ones, which wait for the next turn.
  sending_.assign(unsent_.begin(), next);
  unsent_.erase(unsent_.begin(), next);
  for (Batch* batch : sending_) backend_.client.send(*batch);
  sending_.clear();
}

// Concurrency slots are not copied: in an outage, nobody would free those of other nodes. Nor is
// a count that lacks what this node has admitted.
void Batcher::update_copy(const BatchItem& item, const CounterReply& reply) {
  if (item.op.is_lease()) return;
  const Instant now = loop_.now();
  if (unsynced_keys_.synced_at(item.key) > now.steady) return;
  cells_ = reply.cells;
  if (item.op.follows_clock == 0) {
    const Duration shift = now.steady.time_since_epoch() - reply.now.time_since_epoch();
    for (limit::Cell& cell : cells_) cell.time += shift.count();
  }
  item.limit->counters->overwrite(item.key, cells_, reply.banned_for, now);
}

}  // namespace penstock::shared
