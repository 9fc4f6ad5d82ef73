#pragma once

#include <map>
#include <memory>
#include <vector>

#include "config/document.hpp"
#include "config/limits.hpp"

namespace penstock::config {

// Reads `clients` in two steps, since routes name clients and clients name limits.
class ClientReader {
 public:
  ClientReader(Value value, policy::Snapshot& snapshot, Findings& findings);

  void complete(LimitReader& limits);

 private:
  void read_client(Value value);
  void read_key(Value value, const policy::Client& client);
  std::optional<policy::Source::Kind> take_source_kind(std::string_view& key) const;
  void check_issuer_prefix(Value value, std::string_view key) const;

  policy::Clients& clients_;
  // Null if the config has no `jwt`.
  policy::JwtVerifier* jwt_;
  std::unique_ptr<Document> file_;
  std::vector<std::pair<policy::Client*, Value>> own_rates_;
  Plans plans_;
  std::vector<Billing> billings_{{}};
  std::map<Billing, std::size_t> billing_positions_{{{}, 0}};
};

}  // namespace penstock::config
