#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/ip.hpp"
#include "base/log.hpp"
#include "base/time.hpp"
#include "tls/context.hpp"

// The parts of a config that say how to serve, as opposed to what to admit.
namespace penstock::policy {

struct Timeouts {
  Duration connect = std::chrono::seconds(5);
  Duration request_head = std::chrono::seconds(10);
  Duration response_head = std::chrono::minutes(10);
  Duration stall = std::chrono::minutes(10);
  Duration idle = std::chrono::seconds(620);
  Duration shutdown_delay = std::chrono::seconds(0);
  Duration drain = std::chrono::seconds(25);
  // Nothing waits for the old process after an upgrade. The config's `drain` sets this too.
  Duration drain_after_upgrade = std::chrono::hours(1);
};

struct Listener {
  // Absent for every interface, IPv4 and IPv6.
  std::optional<IpAddress> address;
  // 0 lets the kernel choose.
  std::uint16_t port = 0;
  bool proxy_protocol = false;
  std::shared_ptr<const tls::ServerContext> tls;
};

enum class Scheme { http, https, h2c, unix_socket };

struct Server {
  // A name, an address without brackets, or a Unix socket's path.
  std::string host;
  std::uint16_t port = 0;
  Scheme scheme = Scheme::http;
  // As `Host` would name it.
  std::string authority;
  std::string url;

  friend bool operator==(const Server&, const Server&) = default;
};

struct HealthCheck {
  std::string path;
  Duration interval = std::chrono::seconds(2);
  Duration timeout = std::chrono::seconds(2);

  friend bool operator==(const HealthCheck&, const HealthCheck&) = default;
};

struct UpstreamTls {
  // PEM text; absent for the system's.
  std::optional<std::string> authorities;
  std::optional<tls::Identity> identity;
  // The name that certificates must bear; empty for each server's own.
  std::string server_name;
  // Made from the above, when any server is https.
  std::shared_ptr<const tls::ClientContext> context;

  friend bool operator==(const UpstreamTls& left, const UpstreamTls& right) {
    return left.authorities == right.authorities && left.identity == right.identity &&
           left.server_name == right.server_name;
  }
};

struct Upstream {
  static constexpr std::size_t most_servers = 256;

  // Its name in `upstreams`, or else its URL.
  std::string name;
  std::vector<Server> servers;
  // Sent as `Host` in place of the caller's, unless empty.
  std::string host;
  std::optional<HealthCheck> health_check;
  UpstreamTls tls;

  friend bool operator==(const Upstream&, const Upstream&) = default;
};

// Where the keys that sign tokens are published.
struct KeySetUrl {
  Upstream upstream;
  std::string target;

  friend bool operator==(const KeySetUrl&, const KeySetUrl&) = default;
};

// One Redis server or Sentinel, and how to log in to it.
struct StoreNode {
  Server server;
  bool uses_tls = false;
  std::string username;
  std::string password;
  unsigned database = 0;

  friend bool operator==(const StoreNode&, const StoreNode&) = default;
};

// Where the counters that all nodes share are kept.
struct Store {
  enum class Layout { single, sentinel, cluster };
  enum class OnFailure { local, allow, deny };

  Layout layout = Layout::single;
  // Unless the layout is `single`, only its login is used, for whichever servers the guides name.
  StoreNode primary;
  // The Sentinels, or some nodes of the Cluster.
  std::vector<StoreNode> guides;
  // What the Sentinels call the primary.
  std::string master;
  UpstreamTls tls;
  std::string prefix = "penstock";
  Duration timeout = std::chrono::milliseconds(50);
  OnFailure on_failure = OnFailure::local;

  friend bool operator==(const Store&, const Store&) = default;
};

struct Admin {
  Listener listener;
  // Empty for none.
  std::string token;
  // If the port is taken, any other will do.
  bool may_move = false;
};

// What `log.access` holds for standard output, in place of a path.
inline constexpr std::string_view standard_output = "stdout";

struct Settings {
  std::vector<Listener> listeners;
  std::vector<Upstream> upstreams;
  std::optional<Store> store;
  std::optional<Admin> admin;
  Timeouts timeouts;
  log::Level log_level = log::Level::info;
  log::Format log_format = log::Format::text;
  std::optional<std::string> access_log;
  // Absent for as many as the CPUs that the process may use.
  std::optional<unsigned> workers;
  // Client connections, over all workers. Absent for what the descriptor limit allows.
  std::optional<std::size_t> max_connections;
  // In bytes. Absent for a quarter of the memory that the process may use.
  std::optional<std::size_t> buffer_memory;
};

}  // namespace penstock::policy
