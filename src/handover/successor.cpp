#include "handover/successor.hpp"

#include <unistd.h>

#include <algorithm>

#include "base/log.hpp"
#include "handover/numbers.hpp"

namespace penstock::handover {
namespace {

using namespace std::chrono_literals;
using limit::Counters;

// To load the config and take the counters, and then to say that it serves.
constexpr Duration start_timeout = 5min;
constexpr Duration switch_timeout = 5s;
// Requests wait for the last round of changes, which is about as long as the one before it.
constexpr Duration short_round = 50ms;
constexpr unsigned max_rounds = 10;
// Of a limit's counters, in one turn of the loop.
constexpr std::size_t max_parts_per_turn = 4096;

// Requests that have ended free their slots first. Then come the waiters, in the order they came,
// whichever worker had them, and last the withdrawals of those that have left.
std::int64_t send_order(const Message& message) {
  if (message.at("type") == "settle_moved") return std::numeric_limits<std::int64_t>::min();
  const boost::json::value* const arrival = message.if_contains("arrival");
  return arrival != nullptr ? arrival->as_int64() : std::numeric_limits<std::int64_t>::max();
}

}  // namespace

Successor* Successor::start(net::Loop& loop, const CommandLine& command, const Parts& parts,
                            Owner& owner) {
  auto [ours, theirs] = net::Socket::pair();
  if (!ours) throw std::runtime_error("cannot make a socket: " + net::describe_error(errno));
  const NewProcess process(command, theirs.descriptor(), parts.listeners.descriptors());
  return new Successor(loop, parts, owner, process, std::move(ours));
}

Successor::Successor(net::Loop& loop, const Parts& parts, Owner& owner, NewProcess process,
                     net::Socket channel)
    : LoopOwned(loop),
      stores_(parts.stores),
      owner_(owner),
      codec_(std::make_shared<const LimitCodec>(parts.registry)),
      process_(process),
      channel_(loop, std::move(channel), *this),
      deadline_(loop, [this] { fail("the new process took too long", false); }) {
  channel_.send({{"type", "hello"},
                 {"format", format},
                 {"process", getpid()},
                 {"listeners", parts.listeners.to_json()},
                 {"state_dir", parts.state_dir},
                 {"has_store", parts.has_store},
                 {"limits", codec_->to_json()}});
  deadline_.set(start_timeout);
}

void Successor::on_message(std::string_view type, const Message& message,
                           std::string_view /*bytes*/) {
  if (type == "answer") {
    stores_.dispatch_answer(message);
  } else if (type == "started") {
    process_.set_id(number_as<pid_t>(message.at("process")));
  } else if (type == "ready") {
    stage_ = Stage::copying;
    set_exporting(true);
    copy_some();
  } else if (type == "synced") {
    const bool was_short = loop().now().steady - round_start_ < short_round;
    was_short || rounds_ == max_rounds ? switch_stores() : catch_up();
  } else if (type == "serving") {
    stage_ = Stage::taken_over;
    deadline_.clear();
    owner_.on_taken_over(process_.id());
  } else if (type == "stopping") {
    owner_.on_successor_stopping();
  } else if (type == "cutting_off") {
    owner_.on_successor_aborting_requests();
  }
}

// Copying, while this process serves on

void Successor::set_exporting(bool is_exporting) const {
  for (const auto& counters : codec_->limits()) counters->set_exporting(is_exporting);
}

void Successor::copy_some() {
  if (stage_ != Stage::copying) return;
  for (std::size_t done = 0; done < max_parts_per_turn; ++done, ++next_part_) {
    if (channel_.congested()) return;
    const std::size_t limit = next_part_ / Counters::part_count;
    if (limit == codec_->limits().size()) return catch_up();
    send_records(limit, codec_->limits()[limit]->export_part(next_part_ % Counters::part_count));
  }
  loop().defer_to_next_turn(copy_some_);
}

void Successor::send_records(std::size_t limit, const std::vector<limit::Records>& all) {
  for (const limit::Records& records : all) {
    const auto bytes = std::as_bytes(std::span(records.cells));
    channel_.send({{"type", "records"}, {"limit", limit}, {"table", to_number(records.table)}},
                  {reinterpret_cast<const char*>(bytes.data()), bytes.size()});
  }
}

void Successor::send_changes() {
  for (std::size_t limit = 0; limit < codec_->limits().size(); ++limit) {
    send_records(limit, codec_->limits()[limit]->export_changes());
  }
}

void Successor::catch_up() {
  stage_ = Stage::catching_up;
  ++rounds_;
  round_start_ = loop().now().steady;
  send_changes();
  channel_.send({{"type", "sync"}});
}

// Switching

// Returns a function for any thread, which runs `step` here unless the upgrade has failed.
template <class... Arguments>
auto Successor::on_main_loop(void (Successor::*step)(Arguments...)) {
  return [weak_poster = loop().weak_poster(), weak = std::weak_ptr(self_),
          step](Arguments... arguments) {
    weak_poster([weak, step, ... arguments = std::move(arguments)] {
      if (const auto self = weak.lock()) ((*self)->*step)(arguments...);
    });
  };
}

void Successor::switch_stores() {
  stage_ = Stage::switching;
  deadline_.set(switch_timeout);
  stores_.hand_over({codec_, on_main_loop(&Successor::forward)},
                    on_main_loop(&Successor::send_last_changes));
}

void Successor::forward(Message message) {
  stage_ == Stage::switching ? queued_.push_back(std::move(message)) : channel_.send(message);
}

void Successor::send_last_changes() {
  send_changes();
  set_exporting(false);
  stores_.on_exported(on_main_loop(&Successor::finish_switching));
}

void Successor::finish_switching() {
  stage_ = Stage::switched;
  channel_.send({{"type", "serve"}});
  std::ranges::stable_sort(queued_, {}, send_order);
  for (const Message& message : std::exchange(queued_, {})) channel_.send(message);
}

// Ending

void Successor::send_state_file_closed(bool is_whole) {
  channel_.send({{"type", "state_file_closed"}, {"is_whole", is_whole}});
}

void Successor::close(std::function<void()> then) {
  if (stage_ == Stage::ended) return then();
  on_closed_ = std::move(then);
  channel_.close_when_sent();
}

void Successor::on_disconnected(std::string_view error) {
  if (stage_ != Stage::taken_over) return fail(std::string(error), error.empty());
  stage_ = Stage::ended;
  if (on_closed_) return on_closed_();
  log::warn("process {} has ended; finishing the requests under way without it", process_.id());
  stores_.take_back();
}

void Successor::fail(const std::string& reason, bool has_ended) {
  stage_ = Stage::ended;
  self_.reset();
  deadline_.clear();
  channel_.close();
  const std::string ending = "the new process " + process_.end(has_ended);
  stores_.take_back();
  set_exporting(false);
  destroy_later();
  owner_.on_upgrade_failed(has_ended ? ending : reason);
}

}  // namespace penstock::handover
