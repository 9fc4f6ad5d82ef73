#pragma once

#include <memory>
#include <vector>

#include "http/stream.hpp"
#include "net/connection.hpp"

namespace penstock::upstream {

// Makes one connection, trying a server's addresses in turn. It reports the result to its owner,
// always from the loop, and then destroys itself.
class Connector final : public net::LoopOwned, public Link<Connector>, net::Connection::Handler {
 public:
  class Owner {
   public:
    // A chance to start TLS on each connection that is tried.
    virtual void prepare(net::Connection& connection) = 0;
    virtual void on_address_failed(const net::Endpoint& endpoint) = 0;
    virtual void on_connected(std::unique_ptr<net::Connection> connection) = 0;
    virtual void on_connect_failed(const http::Failure& failure) = 0;

   protected:
    ~Owner() = default;
  };

  // The timeout starts now, so it includes any wait for connect().
  Connector(net::Loop& loop, Owner& owner, Duration timeout);

  // With no endpoints, it fails for the reason given.
  void connect(std::vector<net::Endpoint> endpoints, std::string_view reason_if_empty);
  bool has_started() const { return has_started_; }
  void cancel();

 private:
  void try_next();
  void fail_address(http::Failure failure);
  void on_timeout();

  std::size_t on_input(std::string_view /*bytes*/) override { return 0; }
  void on_input_end() override { on_closed("it closed the connection"); }
  void on_established() override;
  void on_closed(std::string_view reason) override;

  Owner& owner_;
  SteadyTime expires_at_;
  net::Deadline deadline_;
  net::Task try_next_ = net::Task::of<&Connector::try_next>(this);
  std::vector<net::Endpoint> endpoints_;
  std::size_t tried_ = 0;
  std::unique_ptr<net::Connection> connection_;
  http::Failure failure_{http::Failure::Kind::unreachable};
  bool has_started_ = false;
};

}  // namespace penstock::upstream
