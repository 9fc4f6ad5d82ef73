#include "redis/redis_client.hpp"

#include <algorithm>
#include <cassert>
#include <expected>

#include "base/text.hpp"

namespace penstock::redis {
namespace {

using std::ranges::contains;

// A server that is down is retried at every tick, and one that is up is probed at every fourth.
constexpr Duration tick_interval = std::chrono::milliseconds(200);
constexpr unsigned ticks_per_health_check = 4;

bool has_failed(const Primary* primary) { return primary->error().has_value(); }

}  // namespace

std::expected<void, RedisError> RedisClient::connect(const std::function<bool()>& stop_waiting) {
  is_connecting_ = true;
  loop_.handle_event([&] {
    next_tick_.set(tick_interval);
    if (settings_.layout == RedisSettings::Layout::single) {
      return on_discovered(std::vector{SlotRange{0, 0, settings_.primary}});
    }
    discovery_.emplace(loop_, settings_, std::bind_front(&RedisClient::on_discovered, this));
    discovery_->refresh();
  });
  loop_.run_until([&] { return state_ != State::starting || config_error_ || stop_waiting(); });
  is_connecting_ = false;
  if (config_error_) return std::unexpected(*config_error_);
  return {};
}

// Routing

void RedisClient::send(ScriptCall& call) {
  assert(call.slot < by_slot_.size());
  call.retries = 0;
  call.needs_asking = false;
  if (by_slot_[call.slot] == nullptr) return call.on_failure(CallError::not_run);
  by_slot_[call.slot]->send(call);
}

// The reply reads "MOVED 3999 10.0.0.7:6379", or has ASK for a slot that is still migrating.
void RedisClient::redirect(ScriptCall& call, Primary& from, std::string_view reply) {
  call.needs_asking = take_until(reply, ' ') == "ASK";
  take_until(reply, ' ');
  const std::size_t colon = reply.rfind(':');
  const auto port = parse_number<std::uint16_t>(reply.substr(colon + 1));
  if (!port) return call.on_failure(CallError::not_run);
  const std::string_view host = colon == 0 ? from.address().host : reply.substr(0, colon);
  Primary& target = primary_for(node_at(settings_, host, *port));
  if (!call.needs_asking) {
    by_slot_[call.slot] = &target;
    discovery_->refresh();
  }
  target.send(call);
}

void RedisClient::on_discovered(const Discovery::SlotMap& ranges) {
  // If discovery fails, the primaries that are known may well go on working.
  if (!ranges) return primaries_.empty() ? report_down(ranges.error()) : void();
  std::ranges::fill(by_slot_, nullptr);
  primaries_.clear();
  for (const SlotRange& range : *ranges) {
    Primary* const primary = &primary_for(range.node);
    std::fill(by_slot_.begin() + range.first, by_slot_.begin() + range.last + 1, primary);
    if (!contains(primaries_, primary)) primaries_.push_back(primary);
  }
  if (std::exchange(ranges_, *ranges) != *ranges) {
    for (Primary* primary : primaries_) choose_probe_key(*primary);
  }
  update_state();
}

Primary& RedisClient::primary_for(const Node& node) {
  for (const auto& server : servers_) {
    if (server->address() == node.server) return *server;
  }
  Primary::Owner& owner = *this;
  return *servers_.emplace_back(std::make_unique<Primary>(loop_, settings_, node, hooks_, owner));
}

void RedisClient::choose_probe_key(Primary& primary) {
  // This many keys are enough to hit every slot.
  constexpr unsigned max_tries = 110'000;
  for (unsigned number = 0; is_cluster() && number < max_tries; ++number) {
    primary.probe_key = hooks_.probe_key(number);
    if (by_slot_[slot_of(primary.probe_key)] == &primary) return;
  }
}

// Health

bool RedisClient::is_any_primary_starting() const {
  return std::ranges::any_of(primaries_,
                             [](auto* one) { return !one->is_ready() && !one->error(); });
}

void RedisClient::on_primary_changed() {
  hooks_.run_setup();
  update_state();
}

void RedisClient::update_state() {
  if (primaries_.empty()) return;
  const auto failed = std::ranges::find_if(primaries_, has_failed);
  if (failed != primaries_.end()) return report_down(*(*failed)->error());
  if (contains(by_slot_, nullptr)) return report_down({"some of the Cluster's slots have no node"});
  if (is_up() || !hooks_.is_setup_done() || is_any_primary_starting()) return;
  hooks_.on_up(std::exchange(state_, State::up) == State::down);
}

void RedisClient::report_down(const RedisError& error) {
  if (is_connecting_ && error.is_config_error) {
    config_error_ = error;
  } else {
    hooks_.on_down(error, std::exchange(state_, State::down) == State::down);
  }
}

void RedisClient::tick() {
  next_tick_.set(tick_interval);
  std::erase_if(servers_, [this](const auto& one) {
    return !contains(primaries_, one.get()) && one->is_idle() && !contains(by_slot_, one.get());
  });
  for (const auto& server : servers_) server->reconnect_if_closed();
  const bool is_check_due = ++ticks_ % ticks_per_health_check == 0;
  if (is_check_due) std::ranges::for_each(primaries_, &Primary::probe);
  if (is_check_due || !hooks_.is_setup_done()) hooks_.run_setup();
  if (discovery_ && (is_check_due || !is_up())) {
    // A primary that is still connecting is no reason to doubt the source that named it.
    const bool may_be_stale =
        !is_up() && (contains(by_slot_, nullptr) || std::ranges::any_of(primaries_, has_failed));
    may_be_stale ? discovery_->refresh_from_next() : discovery_->refresh();
  }
  hooks_.on_tick();
}

}  // namespace penstock::redis
