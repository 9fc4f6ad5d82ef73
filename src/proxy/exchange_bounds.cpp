// The part of Exchange that keeps one request from taking too much: of the connections, of the
// memory, or of a config that has been replaced.

#include "proxy/exchange.hpp"

#include <format>

namespace penstock::proxy {
namespace {

// For a body that waits for memory.
constexpr Duration stuck_after = std::chrono::seconds(2);
constexpr Duration longest_pause = std::chrono::seconds(30);
constexpr std::size_t most_read_ahead = 8 << 20;
// A matched limit, its check and result, and what the store keeps for it.
constexpr std::size_t memory_per_limit = 512;

}  // namespace

// Connections

upstream::ConnectionShares::Requester Exchange::requester() const {
  return {context_.match.caller.address.caller_id(), &route(),
          proxy_.has_several_upstreams() ? &group() : nullptr};
}

// An upstream that is slow must leave some of the clients' connections for the other upstreams.
bool Exchange::take_client_connection() {
  if (!proxy_.has_several_upstreams() || context_.match.route == nullptr ||
      !client_->is_only_stream()) {
    return true;
  }
  if (client_connection_.take(proxy_.client_shares_, requester())) return true;
  group().target().warnings.warn(
      now().steady,
      std::format("503 on route {}: the caller or the upstream has its share of max_connections",
                  route().name));
  return false;
}

// Memory

void Exchange::estimate_memory() {
  memory_.set(sizeof(Exchange) + context_.match.limits.size() * memory_per_limit);
}

// A large body gets all its memory at once, or waits for it. If each got a part, none might finish.
// If none has been found room for a while, it takes the memory anyway, and the callers that hold
// most are refused for that.
void Exchange::find_room_for_body() {
  const std::size_t size = request_.content_length.value_or(body_size_ * 4);
  const SteadyTime time = now().steady;
  const bool has_room = loop().has_room_for(size);
  if (has_room) proxy_.room_found_at_ = time;
  const Duration waited = time - paused_since_.value_or(time);
  const bool is_stuck = waited >= stuck_after && time - proxy_.room_found_at_ >= stuck_after;
  if (has_room || is_stuck || waited >= longest_pause) {
    has_room_for_body_ = true;
    call_.reserve_body(size);
    stop_waiting_for_memory();
  } else if (!paused_since_) {
    paused_since_ = time;
    client_->pause(http::PauseReason::memory);
  }
  note_progress();
}

void Exchange::stop_waiting_for_memory() {
  if (std::exchange(paused_since_, std::nullopt)) client_->resume(http::PauseReason::memory);
}

// A waiter's input is read while memory is plentiful, or its caller could leave unnoticed. The
// buffer may double for it.
http::ReadAhead Exchange::wants_read_ahead(std::size_t held) const {
  using enum http::ReadAhead;
  if (phase_ != Phase::held || held + net::Loop::read_size > most_read_ahead) return no;
  return context_.is_queued() && loop().has_memory_to_spare(2 * held) ? yes : ask_later;
}

void Exchange::list_memory_use(std::vector<net::MemoryUse>& uses) {
  if (!config_) return;
  const std::size_t buffered = request_.memory() + call_.buffered_memory();
  uses.push_back({this, context_.match.caller.address.caller_id(),
                  memory_.bytes() + call_.fixed_memory() + context_.settlement.memory(), buffered,
                  record_.arrival.steady});
}

void Exchange::shed_memory(std::int32_t /*stream*/) {
  if (!config_) return;
  // A reply that has begun is not read on for its cost, which would keep the memory.
  phase_ == Phase::responding ? cut_response_short(overloaded.status) : reject(overloaded);
}

// Configs

bool Exchange::leave_old_config(admission::PolicySubset& subset,
                                const boost::intrusive_ptr<WorkerConfig>& its_config) {
  if (phase_ == Phase::gathering_body) {
    // The new config may not need the body. It stays paused until there is somewhere to put it.
    if (paused_since_) client_->pause(http::PauseReason::backpressure);
    stop_waiting_for_memory();
    client_connection_.give_back();
    limiter().on_finish(context_, false, now());
    admit();
    return true;
  }
  if (!subset.adopt(context_)) return false;
  config_ = its_config;
  return true;
}

}  // namespace penstock::proxy
