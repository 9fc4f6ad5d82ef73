#pragma once

#include <stdexcept>

#include "shared/script.hpp"
#include "shared/shared_secret.hpp"
#include "shared/shared_store.hpp"

namespace penstock::shared {

// One loop's Redis client, set up for our script and secret and reporting to the store's status.
class StoreBackend final : redis::ClientHooks {
 public:
  // `on_tick` is called a few times a second, and as soon as the store is back.
  StoreBackend(net::Loop& loop, StoreStatus& status, StoreUser user, net::Callback on_tick)
      : client(loop, status.settings, *this),
        secret(client, status, std::bind_front(&StoreBackend::record_time, this)),
        loop_(loop),
        status_(status),
        user_(user),
        on_tick_(std::move(on_tick)) {}

  // Runs the loop until the store has answered or failed, so that the first requests are not
  // decided without it. Throws std::runtime_error if it rejects the settings.
  void connect() {
    // Once one worker has found the store down, the others need not wait for it too.
    const auto result = client.connect([this] { return !status_.is_up(); });
    if (!result) throw std::runtime_error("cannot use the store: " + result.error().reason);
  }

  // Redis's time, estimated from its last reply.
  WallTime time_at(Instant now) const { return now.wall + clock_offset_; }
  void record_time(WallTime time) { clock_offset_ = time - loop_.now().wall; }

  redis::RedisClient client;
  SharedSecret secret;

 private:
  std::string_view script() const override { return script_text; }
  std::string_view script_sha() const override { return script_sha1; }
  std::string probe_key(unsigned number) const override {
    return secret_copy_key(status_.settings.prefix, number);
  }
  void add_probe_arguments(std::string_view key, std::vector<std::string_view>& command) override {
    secret.add_copy_arguments(key, command);
  }
  void on_probe_reply(std::string_view reply) override { secret.on_copy_reply(reply); }
  bool is_setup_done() const override { return secret.is_known(); }
  void run_setup() override { secret.sync(); }

  void on_up(bool was_down) override {
    if (was_down && user_ == StoreUser::worker) status_.on_worker_up();
    on_tick_();
  }
  void on_down(const redis::RedisError& error, bool was_down) override {
    if (user_ == StoreUser::worker) status_.on_worker_down(error, was_down);
  }
  void on_tick() override { on_tick_(); }
  void on_call_failed() override { ++status_.failed_calls; }
  void on_eviction_policy(std::string_view policy) override { status_.warn_of_eviction(policy); }

  net::Loop& loop_;
  StoreStatus& status_;
  StoreUser user_;
  net::Callback on_tick_;
  Duration clock_offset_{};
};

}  // namespace penstock::shared
