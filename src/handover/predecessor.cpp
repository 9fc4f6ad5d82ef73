#include "handover/predecessor.hpp"

#include <pthread.h>
#include <unistd.h>

#include <cassert>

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
  loop_.run_until([this] { return !hello_.empty() || is_disconnected_; });
  if (is_disconnected_) throw std::runtime_error("the process to take over from has gone");
  if (hello_.at("format") != format) {
    throw std::runtime_error("this version cannot take over from the running one; restart it");
  }
}

pid_t Predecessor::id() const { return number_as<pid_t>(hello_.at("process")); }

void Predecessor::inherit(ListenSockets& listeners, limit::Registry& registry) {
  listeners.inherit(hello_.at("listeners").as_array());
  codec_.emplace(hello_.at("limits").as_array(), registry);
  hello_.erase("limits");
}

void Predecessor::take_over(Events events) {
  assert(codec_ && store_ && !thread_.joinable());
  events_ = std::move(events);
  loop_.post([this] { is_disconnected_ ? report_gone() : channel_.send({{"type", "ready"}}); });
  thread_ = std::thread([this] { loop_.run(); });
  pthread_setname_np(thread_.native_handle(), "penstock-old");
}

void Predecessor::give_up() {
  loop_.post([this] {
    if (server_ || is_disconnected_) return;
    channel_.close();
    on_disconnected({});
  });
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
    server_.emplace(loop_, *store_, *codec_, channel_);
    channel_.send({{"type", "serving"}});
    // After the old process's waiters, which came with this message, have joined their queues.
    loop_.post(events_.on_taken_over);
  } else if (type == "state_file_closed") {
    on_state_file_closed(message.at("is_whole").as_bool());
  } else if (server_) {
    server_->on_message(type, message);
  }
}

void Predecessor::import(const Message& message, std::string_view bytes) {
  limit::Records records{number_as<limit::Records::Table>(message.at("table"))};
  records.cells.resize(bytes.size() / sizeof(limit::Cell));
  bytes.copy(reinterpret_cast<char*>(records.cells.data()),
             records.cells.size() * sizeof(limit::Cell));
  limit::Counters& counters = *codec_->limits().at(number_as<std::size_t>(message.at("limit")));
  if (!counters.import(records, loop_.now())) {
    throw std::runtime_error("its counters do not fit this version's");
  }
}

void Predecessor::on_state_file_closed(bool is_whole) {
  if (events_.on_state_file_closed) std::exchange(events_.on_state_file_closed, nullptr)(is_whole);
}

void Predecessor::on_disconnected(std::string_view error) {
  is_disconnected_ = true;
  if (!error.empty()) log::error("cannot understand the process to take over from: {}", error);
  if (server_) {
    server_->release_all();
    on_state_file_closed(false);
  }
  if (events_.on_gone) report_gone();
}

void Predecessor::report_gone() {
  loop_.post([this] {
    idle_poller_.emplace(loop_, [this] { return store_->is_idle(); }, events_.on_gone);
  });
}

}  // namespace penstock::handover
