#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "config/value.hpp"
#include "upstream/settings.hpp"

namespace penstock::config {

// Reads `{ca, cert, key, server_name}`. `default_tls` caches the context that needs no file.
upstream::TlsSettings read_client_tls(Value value,
                                      std::shared_ptr<const tls::ClientContext>& default_tls);

// Reads a URL, or `{url, tls}`.
std::optional<upstream::FetchUrl> read_key_set_url(
    Value value, std::shared_ptr<const tls::ClientContext>& default_tls);

// Collects a config's upstreams, named or inline, each once.
class UpstreamReader {
 public:
  // Reads `upstreams`.
  UpstreamReader(Value named, std::vector<upstream::UpstreamSettings>& upstreams);

  // Reads an `upstream`: a name, a URL or a list of URLs. Returns its index.
  std::optional<std::size_t> read(Value value);

 private:
  std::vector<upstream::UpstreamSettings>& upstreams_;
  std::map<std::string, std::size_t> by_name_;
  std::map<std::string, std::size_t> by_urls_;
  std::shared_ptr<const tls::ClientContext> default_tls_;
};

}  // namespace penstock::config
