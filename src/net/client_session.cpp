#include "net/client_session.hpp"

#include <algorithm>
#include <ranges>

namespace penstock::net {
namespace {

constexpr Duration linger_time = std::chrono::seconds(5);
// While draining, an idle connection gets this long to deliver a request that is already on its
// way; closing at once would cut that request.
constexpr Duration drain_grace = std::chrono::milliseconds(200);
// A handshake or a head that is under way may need a few round trips more.
constexpr Duration drain_grace_once_begun = std::chrono::seconds(1);

// An upgrade can wait longer. An active connection will send another request, and the reply tells
// it to close.
constexpr Duration upgrade_grace = std::chrono::seconds(3);
// A caller keeps this many connections on a worker, however few the others have.
constexpr std::size_t min_majority = 2;
// The count is cached, so that a flood of new connections does not walk the list for each one.
constexpr Duration majority_lifetime = std::chrono::milliseconds(100);

}  // namespace

SteadyTime ClientConnections::idle_since() const {
  return idle_.empty() ? SteadyTime::max() : idle_.front().last_active_;
}

ConnectionCount::Ticket ClientConnections::evict_idle() {
  for (ClientSession& session : idle_) {
    if (session.connection_->has_unsent_output() || session.connection_->has_waiting_input())
      continue;
    ConnectionCount::Ticket ticket = std::move(session.ticket_);
    session.end();
    return ticket;
  }
  return nullptr;
}

// Boyer and Moore's vote finds the only caller that can have a majority.
void ClientConnections::find_majority() {
  std::size_t votes = 0;
  for (const ClientSession& session : sessions_) {
    if (votes == 0) majority_ = session.peer_.address;
    session.is_from(majority_) ? ++votes : --votes;
  }
  const std::size_t held = std::ranges::count_if(
      sessions_, [&](const ClientSession& session) { return session.is_from(majority_); });
  majority_lead_ = held - std::min(held, std::max(sessions_.size() / 2, min_majority));
  counted_at_ = loop_.now().steady;
}

ConnectionCount::Ticket ClientConnections::evict_from_majority(
    const std::function<bool(const IpAddress&)>& may_evict) {
  if (counted_at_ < loop_.now().steady - majority_lifetime) find_majority();
  if (majority_lead_ == 0 || !may_evict(majority_)) return nullptr;
  --majority_lead_;
  for (ClientSession& session : sessions_ | std::views::reverse) {
    if (!session.is_from(majority_) || !connections_.has_issued(session.ticket_)) continue;
    ConnectionCount::Ticket ticket = std::move(session.ticket_);
    session.abort_connection("its caller had most of the connections");
    return ticket;
  }
  return nullptr;
}

void ClientConnections::drain(Drain reason) {
  const bool was_draining = std::exchange(draining_, reason).has_value();
  for (ClientSession& session : idle_) session.wait_for_request(timeouts_.request_head);
  if (was_draining) return;
  for (ClientSession& session : sessions_) {
    if (!session.is_closing()) session.on_drain();
  }
}

ClientSession::ClientSession(ClientConnections& client_connections, http::Peer peer,
                             ConnectionCount::Ticket ticket)
    : LoopOwned(client_connections.loop()),
      client_connections_(client_connections),
      ticket_(std::move(ticket)),
      peer_(std::move(peer)),
      deadline_(loop(), [this] { on_deadline(); }) {
  client_connections_.sessions_.push_back(*this);
  become_idle(client_connections_.timeouts_.request_head);
  expect_head();
}

ClientSession::ClientSession(ClientConnections& client_connections, NewClient client)
    : ClientSession(client_connections, http::Peer{}, std::move(client.ticket)) {
  set_client(client.peer);
  connection_ = std::make_unique<Connection>(
      loop(), std::move(client.socket), Connection::Role::accepted, static_cast<Handler&>(*this));
}

ClientSession::ClientSession(ClientSession* predecessor)
    : ClientSession(predecessor->client_connections_, std::move(predecessor->peer_),
                    std::move(predecessor->ticket_)) {
  connection_ = std::move(predecessor->connection_);
  connection_->set_handler(*this);
  predecessor->end();
}

void ClientSession::set_client(const IpAddress& address) {
  peer_.address = address;
  peer_.address_text = address.to_string();
}

void ClientSession::become_idle(Duration timeout) {
  Link<IdleClients>::unlink();
  client_connections_.idle_.push_back(*this);
  last_active_ = loop().now().steady;
  expects_head_ = false;
  wait_for_request(timeout);
}

void ClientSession::expect_head() {
  expects_head_ = true;
  wait_for_request(client_connections_.timeouts_.request_head);
}

void ClientSession::wait_for_request(Duration timeout) {
  if (client_connections_.draining_ == Drain::stop) {
    timeout = std::min(timeout, expects_head_ ? drain_grace_once_begun : drain_grace);
  } else if (client_connections_.draining_ == Drain::upgrade && !expects_head_) {
    timeout = std::min(timeout, upgrade_grace);
  }
  deadline_.set(timeout);
}

void ClientSession::become_busy(std::optional<Duration> timeout) {
  Link<IdleClients>::unlink();
  timeout ? deadline_.set(*timeout) : deadline_.clear();
}

void ClientSession::close_after_output(CloseMode mode) {
  if (is_closing()) return;
  close_mode_ = mode == CloseMode::linger && client_finished_sending_ ? CloseMode::close : mode;
  bytes_sent_ = connection_->bytes_sent();
  last_active_ = loop().now().steady;
  become_busy(linger_time);
  // Keep reading, since closing with unread input sends a reset.
  connection_->resume_all();
  switch (close_mode_) {
    case CloseMode::linger: return connection_->end_output();
    case CloseMode::reset: return connection_->reset_when_sent();
    default: return connection_->close_when_sent();
  }
}

std::size_t ClientSession::on_input(std::string_view bytes) {
  return is_closing() ? bytes.size() : receive(bytes);
}

void ClientSession::on_input_end() {
  client_finished_sending_ = true;
  if (!is_closing()) return on_client_finished_sending();
  if (close_mode_ == CloseMode::linger) connection_->close_when_sent();
}

void ClientSession::on_closed(std::string_view reason) {
  const bool expected = is_closing();
  end();
  if (!expected) on_disconnected(reason);
}

void ClientSession::on_deadline() {
  if (!is_closing()) return on_timeout();
  if (!connection_->has_unsent_output()) return end();
  if (connection_->bytes_sent() != bytes_sent_) last_active_ = loop().now().steady;
  bytes_sent_ = connection_->bytes_sent();
  if (loop().now().steady - last_active_ < client_connections_.timeouts_.stall)
    return deadline_.set(linger_time);
  abort_connection("it stalled");
}

// A request in progress is listed separately, and should be dropped before its connection is.
MemoryUse ClientSession::memory_use() {
  const bool is_serving = !Link<IdleClients>::is_linked() && !is_closing();
  return {this, peer_.address.caller_id(), connection_->fixed_memory(),
          connection_->buffered_memory(), is_serving ? loop().now().steady : last_active_};
}

void ClientSession::abort_connection(std::string_view reason) {
  if (!Link<ClientConnections>::is_linked()) return;
  // A reset keeps the client from taking a truncated reply for a complete one.
  if (!Link<IdleClients>::is_linked() || connection_->has_unsent_output()) {
    connection_->reset_on_close();
  }
  on_closed(reason);
}

void ClientSession::end() {
  if (!Link<ClientConnections>::is_linked()) return;
  Link<ClientConnections>::unlink();
  ticket_.reset();
  become_busy();
  close_mode_ = CloseMode::close;
  if (connection_) connection_->close();
  destroy_later();
}

}  // namespace penstock::net
