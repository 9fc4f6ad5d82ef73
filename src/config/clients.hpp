#pragma once

#include <memory>
#include <vector>

#include "config/document.hpp"
#include "config/limits.hpp"

namespace penstock::config {

// Reads `clients` in two steps, since routes name clients and clients name limits.
class ClientReader {
 public:
  ClientReader(Value value, admission::Policy& policy, LoadReport& report);

  void complete(LimitReader& limits);

 private:
  void read_client(Value value);
  void read_key(Value value, const identity::Client& client);
  std::optional<identity::KeySource::Kind> take_source_kind(std::string_view& key) const;
  void check_issuer_prefix(Value value, std::string_view key) const;

  identity::IdentitySettings& settings_;
  // Null if the config has no `jwt`.
  identity::JwtVerifier* jwt_;
  std::unique_ptr<Document> file_;
  std::vector<std::pair<identity::Client*, Value>> client_rates_;
  Plans plans_;
};

}  // namespace penstock::config
