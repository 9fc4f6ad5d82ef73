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
    // The counters are whole, and the gateway is to serve now.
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
  std::string state_dir() const;
  bool has_store() const { return hello_.at("has_store").as_bool(); }
  void inherit(ListenSockets& listeners, limit::Registry& registry);
  // The store is for loop().
  net::Loop& loop() { return loop_; }
  void set_store(std::unique_ptr<SwitchableStore> store) { store_ = std::move(store); }
  // When nothing else is missing to serve.
  void take_over(Events events);
  // After that. Unless it is too late, the old process serves on, and on_gone follows.
  void give_up();
  void ask_to_stop();
  void ask_to_cut_off();
  // Returns when the thread has ended.
  void stop();

 private:
  void on_message(std::string_view type, const Message& message, std::string_view bytes) override;
  void on_disconnected(std::string_view fault) override;
  void import(const Message& message, std::string_view bytes);
  void note_state_file_closed(bool is_whole);
  void report_gone();

  net::Loop loop_;
  Channel channel_;
  Message hello_;
  bool is_lost_ = false;
  Events events_;
  std::optional<Catalog> catalog_;
  std::unique_ptr<SwitchableStore> store_;
  std::optional<DecisionServer> decisions_;
  std::optional<net::Poller> gone_;
  std::thread thread_;
};

}  // namespace penstock::handover
