#include "shared/secret.hpp"

#include <bit>
#include <format>

#include "base/log.hpp"
#include "shared/names.hpp"
#include "shared/order.hpp"

namespace penstock::shared {

Secret::Secret(Status& status, std::function<void(WallTime)> on_heard)
    : status_(status), on_heard_(std::move(on_heard)), name_(secret_name(status.settings.prefix)) {
  const auto random = std::bit_cast<Digest>(Digester().secret());
  text_ = std::format("{:016x}{:016x}", random.high, random.low);
  if (status.settings.layout == StoreSettings::Layout::cluster) slot = slot_of(name_);
}

const Digest& Secret::caller_of(const Digest& fingerprint) {
  if (std::exchange(last_fingerprint_, fingerprint) != fingerprint) {
    last_caller_ = caller_digest(digester_, fingerprint);
  }
  return last_caller_;
}

void Secret::note_copy(std::string_view copy) {
  if (is_heard_of() || copy.empty() || is_under_way_) return;
  text_ = copy;
  source_ = Source::copy;
}

void Secret::make_do_with_copy() {
  if (source_ == Source::copy) adopt();
}

void Secret::add_arguments(std::vector<std::string_view>& command) {
  command.insert(command.end(), {"1", name_, "", text_, "NX"});
}

bool Secret::on_reply(std::string_view reply) {
  const ReplyReader reader(reply);
  if (reader.ran_short()) return false;
  is_under_way_ = false;
  if (!is_heard_of() && reader.rest() == text_) {
    log::info("the store is empty, so shared counters start afresh");
  }
  if (!is_known() || reader.rest() != text_) {
    text_ = reader.rest();
    adopt();
  }
  on_heard_(reader.now());
  return true;
}

void Secret::adopt() {
  source_ = Source::adopted;
  digester_ = Digester(std::bit_cast<Digester::Key>(fingerprint_of(text_)));
  last_caller_ = caller_digest(digester_, last_fingerprint_);
  status_.note_secret(digester_.secret());
}

}  // namespace penstock::shared
