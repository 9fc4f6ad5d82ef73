#include "handover/predecessor.hpp"

#include <pthread.h>
#include <unistd.h>

#include "base/log.hpp"
#include "handover/numbers.hpp"
#include "handover/process.hpp"

namespace penstock::handover {

std::unique_ptr<Predecessor> Predecessor::find() {
  net::Socket channel = find_channel();
  return channel ? std::make_unique<Predecessor>(std::move(channel)) : nullptr;
}

Predecessor::Predecessor(net::Socket channel) : channel_(loop_, std::move(channel), *this) {
  channel_.send({{"type", "started"}, {"process", getpid()}});
  loop_.run_until([this] { return !hello_.empty() || is_lost_; });
  if (is_lost_) throw std::runtime_error("the process to take over from has gone");
  if (hello_.at("format") != format) {
    throw std::runtime_error("this version cannot take over from the running one; restart it");
  }
}

pid_t Predecessor::id() const { return number_as<pid_t>(hello_.at("process")); }

std::string Predecessor::state_dir() const {
  return std::string(hello_.at("state_dir").as_string());
}

void Predecessor::inherit(ListenSockets& listeners, limit::Registry& registry) {
  listeners.inherit(hello_.at("listeners").as_array());
  catalog_.emplace(hello_.at("limits").as_array(), registry);
  hello_.erase("limits");
}

void Predecessor::take_over(Events events) {
  events_ = std::move(events);
  loop_.post([this] { is_lost_ ? report_gone() : channel_.send({{"type", "ready"}}); });
  thread_ = std::thread([this] { loop_.run(); });
  pthread_setname_np(thread_.native_handle(), "penstock-old");
}

void Predecessor::give_up() {
  loop_.post([this] {
    if (decisions_ || is_lost_) return;
    channel_.close();
    on_disconnected({});
  });
}

void Predecessor::ask_to_stop() {
  loop_.post([this] { channel_.send({{"type", "stopping"}}); });
}

void Predecessor::ask_to_cut_off() {
  loop_.post([this] { channel_.send({{"type", "cutting_off"}}); });
}

void Predecessor::stop() {
  loop_.stop();
  if (thread_.joinable()) thread_.join();
}

void Predecessor::on_message(std::string_view type, const Message& message,
                             std::string_view bytes) {
  if (type == "hello") {
    hello_ = message;
  } else if (type == "records") {
    import(message, bytes);
  } else if (type == "sync") {
    channel_.send({{"type", "synced"}});
  } else if (type == "serve") {
    decisions_.emplace(loop_, *store_, *catalog_, channel_);
    channel_.send({{"type", "serving"}});
    // After the old process's waiters, which came with this message, have joined their queues.
    loop_.post(events_.on_taken_over);
  } else if (type == "state_file_closed") {
    note_state_file_closed(message.at("is_whole").as_bool());
  } else if (decisions_) {
    decisions_->on_message(type, message);
  }
}

void Predecessor::import(const Message& message, std::string_view bytes) {
  limit::Records records{number_as<limit::Records::Table>(message.at("table"))};
  records.cells.resize(bytes.size() / sizeof(limit::Cell));
  bytes.copy(reinterpret_cast<char*>(records.cells.data()),
             records.cells.size() * sizeof(limit::Cell));
  limit::Counters& counters = *catalog_->limits().at(number_as<std::size_t>(message.at("limit")));
  if (!counters.import(records, loop_.now())) {
    throw std::runtime_error("its counters do not fit this version's");
  }
}

void Predecessor::note_state_file_closed(bool is_whole) {
  if (events_.on_state_file_closed) std::exchange(events_.on_state_file_closed, nullptr)(is_whole);
}

void Predecessor::on_disconnected(std::string_view fault) {
  is_lost_ = true;
  if (!fault.empty()) log::error("cannot understand the process to take over from: {}", fault);
  if (decisions_) {
    decisions_->release_all();
    note_state_file_closed(false);
  }
  if (events_.on_gone) report_gone();
}

void Predecessor::report_gone() {
  loop_.post(
      [this] { gone_.emplace(loop_, [this] { return store_->is_idle(); }, events_.on_gone); });
}

}  // namespace penstock::handover
