#include "shared/batcher.hpp"

#include <algorithm>

#include "base/text.hpp"
#include "limit/counters.hpp"
#include "shared/names.hpp"

namespace penstock::shared {
namespace {

// Work is Redis's time, counted in orders on a narrow counter. Redis serves nobody else during a
// call, and a full one takes it a millisecond or two.
constexpr std::size_t work_per_call = 256;
constexpr std::size_t work_of_empty_call = 3;
constexpr std::size_t most_work_under_way = 2 * work_per_call;
constexpr std::size_t most_unsent_work = 500'000;
constexpr std::size_t requests_per_group = 10'000;
// How long the next call gathers: while the last is under way, and for each request that it held.
constexpr Duration gathering_under_way = std::chrono::milliseconds(1);
constexpr Duration gathering_per_request = std::chrono::microseconds(12);
constexpr Duration longest_gathering = std::chrono::milliseconds(2);
// A call with fewer requests is no sign of load.
constexpr std::size_t fewest_under_load = 8;

std::size_t work_of(const Item& item) { return 1 + item.order.width / 6U; }

bool asks_the_same(const Item& left, const Item& right) {
  return left.limit == right.limit && left.caller == right.caller && left.order == right.order;
}

}  // namespace

class Batcher::Batch final : public Call {
 public:
  explicit Batch(Batcher& batcher) : batcher_(batcher) {}

  std::size_t work() const { return work_; }
  std::size_t members() const { return members_.size(); }
  bool is_full() const { return work_ >= work_per_call; }
  void seal() { is_sealed_ = true; }

  std::size_t add_group(Action action, std::span<const Item> items) {
    std::size_t work = groups_.empty() ? work_of_empty_call : 0;
    for (const Item& item : items) work += work_of(item);
    work_ += work;
    batcher_.unsent_work_ += work;
    groups_.push_back({action, items_.size(), items.size()});
    items_.insert(items_.end(), items.begin(), items.end());
    slot = items.front().slot;
    return groups_.size() - 1;
  }

  bool can_fold(std::size_t index, std::span<const Item> items) const {
    if (is_sealed_ || index >= groups_.size()) return false;
    const Group& group = groups_[index];
    return group.action == Action::decide && group.members < requests_per_group &&
           std::ranges::equal(items_of(group), items, asks_the_same);
  }

  void join(std::size_t group, Sender& sender, std::size_t tag) {
    members_.push_back({&sender, tag, group, groups_[group].members++});
  }

  void add_arguments(std::vector<std::string_view>& command) override {
    write_program();
    names_.clear();
    for (const Item& item : items_) append_counter_name(names_, item.limit->stem, item.caller);
    key_count_ = Digits(items_.size());
    command.push_back(key_count_.view());
    // One config's names are all of one length.
    const std::size_t size = names_.size() / items_.size();
    for (std::size_t at = 0; at < names_.size(); at += size)
      command.emplace_back(&names_[at], size);
    command.emplace_back(program_);
  }

  bool on_reply(std::string_view reply) override {
    ReplyReader reader(reply);
    if (!read(reader)) return false;
    batcher_.client_.note_time(reader.now());
    std::vector<Answer>& answers = batcher_.answers_;
    for (std::size_t at = 0; at < items_.size(); ++at) batcher_.remember(items_[at], answers[at]);
    for (const Member& member : members_) {
      const Group& group = groups_[member.group];
      member.sender->on_answers({member.tag, member.rank, group.admitted},
                                std::span(answers).subspan(group.first, group.size));
    }
    recycle();
    return true;
  }

  void on_failure(Failure failure) override {
    for (const Member& member : members_) {
      member.sender->on_failure(member.tag, items_of(groups_[member.group]), failure);
    }
    recycle();
  }

  redis::OnLateReply on_overdue() override {
    return [copy = *this](std::string_view reply) mutable { copy.on_late_reply(reply); };
  }

 private:
  struct Group {
    Action action;
    std::size_t first;
    std::size_t size;
    std::size_t members = 0;
    std::size_t admitted = 0;

    std::size_t requests() const { return action == Action::decide ? members : 0; }
  };

  struct Member {
    Sender* sender;
    std::size_t tag;
    std::size_t group;
    std::size_t rank;
  };

  std::span<const Item> items_of(const Group& group) const {
    return std::span(items_).subspan(group.first, group.size);
  }

  bool is_alike(const Group& one, const Group& other) const {
    return one.action == other.action && one.requests() == other.requests() &&
           std::ranges::equal(items_of(one), items_of(other), {}, &Item::order, &Item::order);
  }

  void write_program() {
    program_.clear();
    for (auto run = groups_.begin(); run != groups_.end();) {
      const auto end = std::find_if_not(run + 1, groups_.end(),
                                        [&](const Group& next) { return is_alike(*run, next); });
      append(program_,
             RunHead{run->action, static_cast<std::uint16_t>(run->requests()),
                     static_cast<std::uint16_t>(run->size), static_cast<std::uint16_t>(end - run)});
      for (const Item& item : items_of(*run)) append(program_, item.order);
      run = end;
    }
  }

  // Into the outbox's answers. Returns false if the reply does not fit the call.
  bool read(ReplyReader& reader) {
    std::vector<Answer>& answers = batcher_.answers_;
    if (answers.size() < items_.size()) answers.resize(items_.size());
    for (Group& group : groups_) {
      group.admitted = group.requests();
      for (std::size_t at = group.first; at < group.first + group.size; ++at) {
        reader.read(items_[at].order, answers[at]);
        if (items_[at].order.dry_run == 0)
          group.admitted = std::min(group.admitted, answers[at].room);
      }
    }
    return !reader.ran_short() && reader.rest().empty();
  }

  // The members are long gone. Leases were ended by name when the call failed.
  void on_late_reply(std::string_view reply) {
    ReplyReader reader(reply);
    if (!read(reader)) return;
    for (const Group& group : groups_) {
      for (std::size_t at = group.first; at < group.first + group.size; ++at) {
        const Answer& answer = batcher_.answers_[at];
        const auto charged = static_cast<double>(std::min(group.admitted, answer.room));
        Order& order = items_[at].order;
        if (charged == 0 || order.is_lease()) continue;
        order.cost *= charged;
        order.unsettled *= charged;
        order = order.settled_on(0, answer.receipt(order, 0), answer.epoch);
        batcher_.on_late_charge_(items_[at]);
      }
    }
  }

  void recycle() {
    batcher_.work_under_way_ -= std::exchange(work_, 0);
    items_.clear();
    groups_.clear();
    members_.clear();
    is_sealed_ = false;
    batcher_.spare_.push_back(this);
    if (!batcher_.unsent_.empty()) batcher_.loop_.defer_to_next_turn(batcher_.turn_);
  }

  Batcher& batcher_;
  std::vector<Item> items_;
  std::vector<Group> groups_;
  std::vector<Member> members_;
  std::size_t work_ = 0;
  bool is_sealed_ = false;
  Digits key_count_{0};
  std::string names_;
  std::string program_;
};

Batcher::Batcher(net::Loop& loop, Client& client, const UnsyncedKeys& unsynced_keys,
                 OnLateCharge on_late_charge)
    : loop_(loop),
      client_(client),
      unsynced_keys_(unsynced_keys),
      on_late_charge_(std::move(on_late_charge)),
      gathering_timer_(loop, [this] {
        timer_due_ = SteadyTime::max();
        on_turn();
      }) {}

Batcher::~Batcher() = default;

bool Batcher::locate(Item& item) {
  if (unsent_work_ >= most_unsent_work) {
    overflows_.warn(loop_.now().steady, "the store cannot keep up, so on_failure applies");
    return false;
  }
  item.caller = client_.caller_of(item.fingerprint);
  item.slot = client_.is_cluster() ? slot_of(item.caller) : 0;
  return client_.can_reach(item.slot);
}

void Batcher::add(Action action, std::span<const Item> items, Sender& sender, std::size_t tag) {
  std::uint64_t hash = 0;
  std::uint64_t adjusted = 0;
  for (const Item& item : items) {
    hash += item.key.high;
    std::uint64_t& last = last_adjustments_[item.key.high % last_adjustments_.size()];
    if (action != Action::decide) last = last_serial_ + 1;
    adjusted = std::max(adjusted, last);
  }
  Fold& fold = folds_[hash % folds_.size()];
  // Folding moves a request forward, which must not take it past a cost or a refund.
  if (fold.serial <= adjusted || !fold.batch->can_fold(fold.group, items)) {
    fold.serial = ++last_serial_;
    fold.batch = &batch_with_room();
    fold.group = fold.batch->add_group(action, items);
  }
  fold.batch->join(fold.group, sender, tag);
  if (!is_gathering_ || unsent_work_ >= work_per_call) loop_.defer_to_next_turn(turn_);
}

Batcher::Batch& Batcher::batch_with_room() {
  if (unsent_.empty() || unsent_.back()->is_full() || client_.is_cluster()) {
    if (spare_.empty())
      spare_.push_back(batches_.emplace_back(std::make_unique<Batch>(*this)).get());
    unsent_.push_back(spare_.back());
    spare_.pop_back();
  }
  return *unsent_.back();
}

// A call costs both sides far more than a request does, so the busier the worker, the longer it
// gathers. The time for each request is less than it takes to serve one, so it caps no rate.
SteadyTime Batcher::end_of_gathering() const {
  Duration length{};
  if (last_requests_ >= fewest_under_load) {
    length = std::min<Duration>(gathering_per_request * last_requests_, longest_gathering);
  }
  if (work_under_way_ > 0 && !client_.is_cluster()) length = std::max(length, gathering_under_way);
  return last_sent_ + length;
}

void Batcher::on_turn() {
  if (unsent_.empty()) return;
  const SteadyTime end = end_of_gathering();
  is_gathering_ = unsent_work_ < work_per_call && loop_.now().steady < end;
  if (!is_gathering_) return flush();
  // A timer that is set too early is left to run out, which saves a system call.
  if (end >= timer_due_) return;
  timer_due_ = end;
  gathering_timer_.set(end);
}

void Batcher::flush() {
  last_sent_ = loop_.now().steady;
  last_requests_ = 0;
  auto next = unsent_.begin();
  for (; next != unsent_.end() && work_under_way_ < most_work_under_way; ++next) {
    (*next)->seal();
    unsent_work_ -= (*next)->work();
    work_under_way_ += (*next)->work();
    last_requests_ += (*next)->members();
  }
  // A batch that fails at once may bring on new ones, which wait for the next turn.
  sending_.assign(unsent_.begin(), next);
  unsent_.erase(unsent_.begin(), next);
  for (Batch* batch : sending_) client_.send(*batch);
  sending_.clear();
}

// Slots are not copied: in an outage, nobody would free those of other nodes. Nor is a count that
// lacks what this node has admitted.
void Batcher::remember(const Item& item, const Answer& answer) {
  if (item.order.is_lease()) return;
  const Instant now = loop_.now();
  if (unsynced_keys_.settled_at(item.key) > now.steady) return;
  cells_ = answer.cells;
  if (item.order.follows_clock == 0) {
    const Duration shift = now.steady.time_since_epoch() - answer.now.time_since_epoch();
    for (limit::Cell& cell : cells_) cell.time += shift.count();
  }
  item.limit->counters->copy_in(item.key, cells_, answer.banned_for, now);
}

}  // namespace penstock::shared
