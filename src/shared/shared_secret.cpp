#include "shared/shared_secret.hpp"

#include <bit>
#include <format>

#include "base/log.hpp"
#include "shared/script_protocol.hpp"

namespace penstock::shared {

SharedSecret::SharedSecret(redis::RedisClient& client, StoreStatus& status,
                           std::function<void(WallTime)> on_time)
    : client_(client), status_(status), on_time_(std::move(on_time)) {
  const auto random = std::bit_cast<Digest>(Digester().secret());
  text_ = std::format("{:016x}{:016x}", random.high, random.low);
  if (client.is_cluster()) slot = redis::slot_of(key_);
}

const Digest& SharedSecret::caller_of(const Digest& fingerprint) {
  if (std::exchange(last_fingerprint_, fingerprint) != fingerprint) {
    last_caller_ = caller_digest(digester_, fingerprint);
  }
  return last_caller_;
}

void SharedSecret::sync() {
  // A primary that has yet to answer may hold the only copy that is left.
  if (source_ == Source::generated && client_.is_any_primary_starting()) return;
  const redis::Primary* const primary = client_.usable_primary(slot);
  if (primary == nullptr) {
    if (source_ == Source::copy) adopt();
  } else if (primary->is_ready() && !std::exchange(is_in_flight_, true)) {
    client_.send(*this);
  }
}

void SharedSecret::add_copy_arguments(std::string_view key,
                                      std::vector<std::string_view>& command) const {
  const std::string_view text = is_known() ? text_ : std::string_view();
  command.insert(command.end(), {"1", key, "", text});
  if (text.empty()) command.emplace_back("NX");
}

// A copy is offered in place of the generated secret.
void SharedSecret::on_copy_reply(std::string_view reply) {
  const std::string_view copy = ScriptReplyReader(reply).rest();
  if (source_ != Source::generated || copy.empty() || is_in_flight_) return;
  text_ = copy;
  source_ = Source::copy;
}

bool SharedSecret::on_reply(std::string_view reply) {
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

void SharedSecret::adopt() {
  source_ = Source::adopted;
  digester_ = Digester(std::bit_cast<Digester::Key>(fingerprint_of(text_)));
  last_caller_ = caller_digest(digester_, last_fingerprint_);
  status_.record_secret(digester_.secret());
}

}  // namespace penstock::shared
