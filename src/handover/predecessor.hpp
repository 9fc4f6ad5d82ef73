#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <thread>

#include "handover/decision_server.hpp"
#include "handover/listen_sockets.hpp"
#include "net/poller.hpp"

namespace penstock::handover {

// In the new process: takes over from the old one, and decides for it until it ends. It has a
// thread of its own, so that neither a reload nor a busy worker holds up the old one's requests.
class Predecessor final : Channel::Owner {
 public:
  // Each is called on that thread.
  struct Events {
    // All counters have arrived, and the gateway must start serving.
    std::function<void()> on_taken_over;
    // After that, once. `is_whole`: the file has every count that was handed over.
    std::function<void(bool is_whole)> on_state_file_closed;
    // It has ended, and holds nothing any more.
    std::function<void()> on_gone;
  };

  // Null unless this process was started by an upgrade. It must have no other thread yet. Throws
  // std::runtime_error if the old process cannot be understood.
  static std::unique_ptr<Predecessor> find();

  explicit Predecessor(net::Socket channel);
  ~Predecessor() { stop(); }

  // In this order, from the main thread.

  pid_t id() const;
  // Empty unless it has a state file.
  std::string state_dir() const { return std::string(hello_.at("state_dir").as_string()); }
  bool has_store() const { return hello_.at("has_store").as_bool(); }
  void inherit(ListenSockets& listeners, limit::Registry& registry);
  // The store is for loop().
  net::Loop& loop() { return loop_; }
  void set_store(std::unique_ptr<SwitchableStore> store) { store_ = std::move(store); }
  // Once everything else is ready to serve.
  void take_over(Events events);
  // After that. Unless it is too late, the old process serves on, and on_gone follows.
  void give_up();
  void ask_to_stop() { post_message("stopping"); }
  void ask_to_abort_requests() { post_message("cutting_off"); }
  // Returns when the thread has ended.
  void stop();

 private:
  void on_message(std::string_view type, const Message& message, std::string_view bytes) override;
  void on_disconnected(std::string_view error) override;
  void import(const Message& message, std::string_view bytes);
  void on_state_file_closed(bool is_whole);
  void report_gone();
  void post_message(const char* type) {
    loop_.post([this, type] { channel_.send({{"type", type}}); });
  }

  net::Loop loop_;
  Channel channel_;
  Message hello_;
  bool is_disconnected_ = false;
  Events events_;
  std::optional<LimitCodec> codec_;
  std::unique_ptr<SwitchableStore> store_;
  std::optional<DecisionServer> server_;
  std::optional<net::Poller> idle_poller_;
  std::thread thread_;
};

}  // namespace penstock::handover
