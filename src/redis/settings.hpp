#pragma once

#include "upstream/settings.hpp"

namespace penstock::redis {

// One Redis server or Sentinel, and how to log in to it.
struct Node {
  upstream::ServerAddress server;
  bool uses_tls = false;
  std::string username;
  std::string password;
  unsigned database = 0;

  friend bool operator==(const Node&, const Node&) = default;
};

struct RedisSettings {
  enum class Layout { single, sentinel, cluster };

  Layout layout = Layout::single;
  // Unless the layout is `single`, only its login is used, for whichever servers the seeds name.
  Node primary;
  // The Sentinels, or some nodes of the Cluster.
  std::vector<Node> seeds;
  // What the Sentinels call the primary.
  std::string master;
  upstream::TlsSettings tls;
  Duration timeout = std::chrono::milliseconds(50);

  friend bool operator==(const RedisSettings&, const RedisSettings&) = default;
};

// Why a server cannot be used.
struct RedisError {
  std::string reason;
  // The server rejects these settings, so waiting will not help.
  bool is_config_error = false;
};

}  // namespace penstock::redis
