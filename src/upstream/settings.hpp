#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/time.hpp"
#include "tls/context.hpp"

namespace penstock::upstream {

enum class Scheme { http, https, h2c, unix_socket };

struct ServerAddress {
  // A name, an address without brackets, or a Unix socket's path.
  std::string host;
  std::uint16_t port = 0;
  Scheme scheme = Scheme::http;
  // As `Host` would name it.
  std::string authority;
  std::string url;

  friend bool operator==(const ServerAddress&, const ServerAddress&) = default;
};

struct HealthCheckSettings {
  std::string path;
  Duration interval = std::chrono::seconds(2);
  Duration timeout = std::chrono::seconds(2);

  friend bool operator==(const HealthCheckSettings&, const HealthCheckSettings&) = default;
};

struct TlsSettings {
  // PEM text; absent for the system's.
  std::optional<std::string> authorities;
  std::optional<tls::CertificateAndKey> identity;
  // The name that certificates must have; empty for each server's own.
  std::string server_name;
  // Made from the above, when any server is https.
  std::shared_ptr<const tls::ClientContext> context;

  friend bool operator==(const TlsSettings& left, const TlsSettings& right) {
    return left.authorities == right.authorities && left.identity == right.identity &&
           left.server_name == right.server_name;
  }
};

struct UpstreamSettings {
  static constexpr std::size_t max_servers = 256;

  // Its name in `upstreams`, or else its URL.
  std::string name;
  std::vector<ServerAddress> servers;
  // Sent as `Host` in place of the caller's, unless empty.
  std::string host;
  std::optional<HealthCheckSettings> health_check;
  TlsSettings tls;

  friend bool operator==(const UpstreamSettings&, const UpstreamSettings&) = default;
};

// What the gateway fetches for itself, such as the keys that sign tokens.
struct FetchUrl {
  UpstreamSettings upstream;
  std::string target;

  friend bool operator==(const FetchUrl&, const FetchUrl&) = default;
};

}  // namespace penstock::upstream
