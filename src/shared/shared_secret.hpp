#pragma once

#include <bit>
#include <format>

#include "base/log.hpp"
#include "redis/redis_client.hpp"
#include "shared/key_names.hpp"
#include "shared/script_protocol.hpp"
#include "shared/store_status.hpp"

namespace penstock::shared {

// The secret that callers' digests are keyed with, which all nodes agree on. Each worker offers its
// own with SET NX and adopts whichever is stored, so running nodes restore it to an emptied Redis.
class SharedSecret final : redis::ScriptCall {
 public:
  // `on_time` gets Redis's time from each reply.
  SharedSecret(redis::RedisClient& client, StoreStatus& status,
               std::function<void(WallTime)> on_time)
      : client_(client), status_(status), on_time_(std::move(on_time)) {
    const auto random = std::bit_cast<Digest>(Digester().secret());
    text_ = std::format("{:016x}{:016x}", random.high, random.low);
    if (client.is_cluster()) slot = redis::slot_of(key_);
  }

  bool is_known() const { return source_ == Source::adopted; }

  // The digest that names a key in the store. Meaningless until the secret is known.
  const Digest& caller_of(const Digest& fingerprint) {
    if (std::exchange(last_fingerprint_, fingerprint) != fingerprint) {
      last_caller_ = caller_digest(digester_, fingerprint);
    }
    return last_caller_;
  }

  // Offers the secret to its primary. If that is down, adopts another primary's copy instead.
  void sync() {
    // A primary that has yet to answer may hold the only copy that is left.
    if (source_ == Source::generated && client_.is_any_primary_starting()) return;
    const redis::Primary* const primary = client_.usable_primary(slot);
    if (primary == nullptr) {
      if (source_ == Source::copy) adopt();
    } else if (primary->is_ready() && !std::exchange(is_in_flight_, true)) {
      client_.send(*this);
    }
  }

  // The probe of a primary writes its copy of the secret, or reads it if the secret is not known.
  void add_copy_arguments(std::string_view key, std::vector<std::string_view>& command) const {
    const std::string_view text = is_known() ? text_ : std::string_view();
    command.insert(command.end(), {"1", key, "", text});
    if (text.empty()) command.emplace_back("NX");
  }

  // A copy is offered in place of the generated secret.
  void on_copy_reply(std::string_view reply) {
    const std::string_view copy = ScriptReplyReader(reply).rest();
    if (source_ != Source::generated || copy.empty() || is_in_flight_) return;
    text_ = copy;
    source_ = Source::copy;
  }

 private:
  enum class Source { generated, copy, adopted };

  void add_arguments(std::vector<std::string_view>& command) override {
    command.insert(command.end(), {"1", key_, "", text_, "NX"});
  }

  bool on_reply(std::string_view reply) override {
    const ScriptReplyReader reader(reply);
    if (reader.is_truncated()) return false;
    is_in_flight_ = false;
    if (source_ == Source::generated && reader.rest() == text_) {
      log::info("the store is empty, so shared counters start afresh");
    }
    if (!is_known() || reader.rest() != text_) {
      text_ = reader.rest();
      adopt();
    }
    on_time_(reader.now());
    client_.update_state();
    return true;
  }

  void on_failure(redis::CallError /*error*/) override { is_in_flight_ = false; }

  void adopt() {
    source_ = Source::adopted;
    digester_ = Digester(std::bit_cast<Digester::Key>(fingerprint_of(text_)));
    last_caller_ = caller_digest(digester_, last_fingerprint_);
    status_.record_secret(digester_.secret());
  }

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
