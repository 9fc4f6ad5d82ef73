#pragma once

#include <functional>
#include <memory>
#include <optional>

#include "base/list.hpp"
#include "http/message.hpp"
#include "net/connection.hpp"
#include "net/connection_count.hpp"
#include "net/loop.hpp"

namespace penstock::net {

class ClientSession;
struct IdleClients;

struct ClientTimeouts {
  Duration request_head;
  Duration idle;
  Duration stall;
};

// A client's connection that has no session yet.
struct NewClient {
  Socket socket;
  IpAddress peer;
  ConnectionCount::Ticket ticket;
};

// Why a process takes no more connections.
enum class Drain : std::uint8_t { stop, upgrade };

// One worker's client connections.
class ClientConnections {
 public:
  explicit ClientConnections(Loop& loop) : loop_(loop) {}

  Loop& loop() const { return loop_; }
  const ClientTimeouts& timeouts() const { return timeouts_; }
  void set_timeouts(const ClientTimeouts& timeouts) { timeouts_ = timeouts; }

  // Safe from any thread. A connection is added when it is admitted, before it has a session.
  ConnectionCount& connections() { return connections_; }

  // When the longest-idle connection became idle; SteadyTime::max() if none is idle.
  SteadyTime idle_since() const;
  // Closes that connection, and returns its ticket for a new one to use; null if there is none.
  ConnectionCount::Ticket evict_idle();
  // The same for the newest connection of a caller that has most of them, if `may_evict` that one.
  ConnectionCount::Ticket evict_from_majority(
      const std::function<bool(const IpAddress&)>& may_evict);

  // Has every connection close as soon as it has answered what it was asked.
  void drain(Drain reason);
  bool is_draining() const { return draining_.has_value(); }

 private:
  friend ClientSession;

  void find_majority();

  Loop& loop_;
  ClientTimeouts timeouts_{};
  List<ClientSession, ClientConnections> sessions_;
  // Oldest first.
  List<ClientSession, IdleClients> idle_;
  ConnectionCount connections_;
  std::optional<Drain> draining_;
  // The caller that had more than half of the connections when they were last counted, and by how
  // many.
  IpAddress majority_;
  std::size_t majority_lead_ = 0;
  SteadyTime counted_at_ = SteadyTime::min();
};

// The protocol-independent part of a client connection: waiting for requests with a timeout, and
// closing without losing the last reply.
class ClientSession : public LoopOwned,
                      protected Connection::Handler,
                      public Link<ClientConnections>,
                      public Link<IdleClients> {
 public:
  ClientSession(ClientConnections& client_connections, NewClient client);

 protected:
  // Takes over the connection of another session, which is then destroyed.
  explicit ClientSession(ClientSession* predecessor);

  ClientConnections& client_connections() const { return client_connections_; }
  Connection& connection() const { return *connection_; }
  const http::Peer& client() const { return peer_; }
  void set_client(const IpAddress& address);
  void set_secure() { peer_.secure = true; }

  // No request is in progress. The connection may be evicted, and must send one within `timeout`.
  void become_idle(Duration timeout);
  // A head has begun, and must end within `request_head`. The eviction order does not change.
  void expect_head();
  void become_busy(std::optional<Duration> timeout = std::nullopt);

  enum class CloseMode : std::uint8_t {
    none,
    close,
    // For a client that may still be sending. Closing on unread input would send a reset, and
    // that can erase the reply; so the output is ended first, and input dropped for a while.
    linger,
    // For a truncated reply that would otherwise look complete.
    reset,
  };
  // Ends the session when its output has been sent. No more of the calls below are made.
  void close_after_output(CloseMode mode);
  bool client_finished_sending() const { return client_finished_sending_; }
  bool is_closing() const { return close_mode_ != CloseMode::none; }

  // The connection's memory, to which each protocol adds its own.
  MemoryUse memory_use();
  void list_memory_use(std::vector<MemoryUse>& uses) override { uses.push_back(memory_use()); }
  void shed_memory(std::int32_t /*stream*/) override { abort_connection("memory is short"); }

  virtual std::size_t receive(std::string_view bytes) = 0;
  virtual void on_client_finished_sending() { close_after_output(CloseMode::close); }
  virtual void on_timeout() { close_after_output(CloseMode::close); }
  virtual void on_drain() {}
  // The connection is lost, and the session about to be destroyed.
  virtual void on_disconnected(std::string_view /*reason*/) {}

 private:
  friend ClientConnections;

  ClientSession(ClientConnections& client_connections, http::Peer peer,
                ConnectionCount::Ticket ticket);
  std::size_t on_input(std::string_view bytes) final;
  void on_input_end() final;
  void on_closed(std::string_view reason) final;
  bool is_from(const IpAddress& caller) const {
    return peer_.address.caller_id() == caller.caller_id();
  }
  void wait_for_request(Duration timeout);
  void on_deadline();
  void abort_connection(std::string_view reason);
  void end();

  ClientConnections& client_connections_;
  ConnectionCount::Ticket ticket_;
  std::unique_ptr<Connection> connection_;
  http::Peer peer_;
  Deadline deadline_;
  // When it became idle or, while closing, when the client last read some output.
  SteadyTime last_active_;
  // While closing: how much had been sent when the deadline was last set.
  std::uint64_t bytes_sent_ = 0;
  CloseMode close_mode_ = CloseMode::none;
  bool client_finished_sending_ = false;
  bool expects_head_ = false;
};

}  // namespace penstock::net
