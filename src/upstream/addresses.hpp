#pragma once

#include <optional>
#include <vector>

#include "net/resolver.hpp"
#include "upstream/settings.hpp"

namespace penstock::upstream {

// Where one server can be reached. A name is looked up again for as long as it is in use.
class Addresses {
 public:
  class Owner {
   public:
    // is_resolved() has become true.
    virtual void on_resolved() = 0;
    // The name resolves to other addresses now, so existing connections lead to the wrong place.
    virtual void on_addresses_changed() = 0;
    virtual bool has_connections() const = 0;

   protected:
    ~Owner() = default;
  };

  Addresses(net::Loop& loop, const ServerAddress& server, Owner& owner);

  // If not, this starts a lookup, and on_resolved() follows.
  bool is_resolved();
  // In the order to try them, which rotates with each call. If there are none, error() says why.
  std::vector<net::Endpoint> in_connect_order();
  const std::string& error() const { return error_; }
  // Tried last from now on, until the addresses change.
  void record_failure(const net::Endpoint& endpoint);

 private:
  void on_answer(net::Resolver::Answer answer);
  void on_timeout();

  net::Loop& loop_;
  Owner& owner_;
  std::optional<net::Resolver> resolver_;
  net::Deadline deadline_;
  std::vector<net::Endpoint> endpoints_;
  std::vector<net::Endpoint> failed_;
  std::string error_;
  SteadyTime valid_until_ = SteadyTime::max();
  std::size_t turn_ = 0;
  bool owner_is_waiting_ = false;
};

}  // namespace penstock::upstream
