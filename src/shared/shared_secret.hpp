#pragma once

#include "redis/redis_client.hpp"
#include "shared/key_names.hpp"
#include "shared/store_status.hpp"

namespace penstock::shared {

// The secret that callers' digests are keyed with, which all nodes agree on. Each worker offers its
// own with SET NX and adopts whichever is stored, so running nodes restore it to an emptied Redis.
class SharedSecret final : redis::ScriptCall {
 public:
  // `on_time` gets Redis's time from each reply.
  SharedSecret(redis::RedisClient& client, StoreStatus& status,
               std::function<void(WallTime)> on_time);

  bool is_known() const { return source_ == Source::adopted; }
  // The digest that names a key in the store. Meaningless until the secret is known.
  const Digest& caller_of(const Digest& fingerprint);
  // Offers the secret to its primary. If that is down, adopts another primary's copy instead.
  void sync();

  // The probe of a primary writes its copy of the secret, or reads it if the secret is not known.
  void add_copy_arguments(std::string_view key, std::vector<std::string_view>& command) const;
  void on_copy_reply(std::string_view reply);

 private:
  enum class Source { generated, copy, adopted };

  void add_arguments(std::vector<std::string_view>& command) override {
    command.insert(command.end(), {"1", key_, "", text_, "NX"});
  }
  bool on_reply(std::string_view reply) override;
  void on_failure(redis::CallError /*error*/) override { is_in_flight_ = false; }
  void adopt();

  redis::RedisClient& client_;
  StoreStatus& status_;
  std::function<void(WallTime)> on_time_;
  std::string key_ = secret_key(status_.settings.prefix);
  std::string text_;
  Source source_ = Source::generated;
  Digester digester_;
  // A cache of one: a request's limits often share a key, and so do a busy caller's requests.
  Digest last_fingerprint_;
  Digest last_caller_;
  bool is_in_flight_ = false;
};

}  // namespace penstock::shared
