// The part of Exchange that bounds what one request holds: connections, memory, and a config that
// has been replaced.

#include "proxy/exchange.hpp"

#include <format>

namespace penstock::proxy {
namespace {

// For a body that waits for memory.
constexpr Duration stuck_after = std::chrono::seconds(2);
constexpr Duration max_memory_wait = std::chrono::seconds(30);
constexpr std::size_t max_read_ahead = 8 << 20;
// A matched limit, its check and result, and what the store keeps for it.
constexpr std::size_t memory_per_limit = 512;

}  // namespace

// Connections

upstream::ConnectionBudget::Requester Exchange::requester() const {
  return {context_.match.caller.address.caller_id(), &route(),
          proxy_.has_several_upstreams() ? &balancer() : nullptr};
}

// An upstream that is slow must leave some of the clients' connections for the other upstreams.
bool Exchange::acquire_client_permit() {
  if (!proxy_.has_several_upstreams() || context_.match.route == nullptr ||
      !client_->is_only_stream()) {
    return true;
  }
  if (client_permit_.acquire(proxy_.client_budget_, requester())) return true;
  balancer().state().warnings.warn(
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
// If no body has got memory for a while, it takes it anyway, and the callers that hold most are
// refused to make up for it.
void Exchange::reserve_body_memory() {
  const std::size_t size = request_.content_length.value_or(body_size_ * 4);
  const SteadyTime time = now().steady;
  const bool has_room = loop().has_room_for(size);
  if (has_room) proxy_.memory_granted_at_ = time;
  const Duration waited = time - awaits_memory_since_.value_or(time);
  const bool is_stuck = waited >= stuck_after && time - proxy_.memory_granted_at_ >= stuck_after;
  if (has_room || is_stuck || waited >= max_memory_wait) {
    has_body_memory_ = true;
    upstream_.reserve_body(size);
    stop_waiting_for_memory();
  } else if (!awaits_memory_since_) {
    awaits_memory_since_ = time;
    client_->pause(http::PauseReason::memory);
  }
  reset_timeout();
}

void Exchange::stop_waiting_for_memory() {
  if (std::exchange(awaits_memory_since_, std::nullopt)) client_->resume(http::PauseReason::memory);
}

// A waiting request's input is read while memory is plentiful, or its caller could leave unnoticed.
// That may double the buffer.
http::ReadAhead Exchange::wants_read_ahead(std::size_t buffered) const {
  using enum http::ReadAhead;
  if (phase_ != Phase::waiting || buffered + net::Loop::read_size > max_read_ahead) return no;
  return context_.is_queued() && loop().has_memory_to_spare(2 * buffered) ? yes : ask_later;
}

void Exchange::list_memory_use(std::vector<net::MemoryUse>& uses) {
  if (!config_) return;
  const std::size_t buffered = request_.memory() + upstream_.buffered_memory();
  uses.push_back({this, context_.match.caller.address.caller_id(),
                  memory_.bytes() + upstream_.fixed_memory() + context_.settlement.memory(),
                  buffered, record_.arrival.steady});
}

void Exchange::shed_memory(std::int32_t /*stream*/) {
  if (!config_) return;
  // A reply that has begun is not read to its end for its cost, since that would keep the memory.
  phase_ == Phase::responding ? abort_response(overloaded.status) : reject(overloaded);
}

// Configs

bool Exchange::migrate_config(admission::PolicySubset& subset,
                              const boost::intrusive_ptr<WorkerConfig>& subset_config) {
  if (phase_ == Phase::buffering_body) {
    // The new config may not need the body. It stays paused until there is somewhere to put it.
    if (awaits_memory_since_) client_->pause(http::PauseReason::backpressure);
    stop_waiting_for_memory();
    client_permit_.release();
    limiter().on_finish(context_, false, now());
    check_limits();
    return true;
  }
  if (!subset.adopt(context_)) return false;
  config_ = subset_config;
  return true;
}

}  // namespace penstock::proxy
