#include "policy/clients.hpp"

#include "base/text.hpp"
#include "base/unicode.hpp"

namespace penstock::policy {

std::string_view without_bearer(std::string_view value) {
  constexpr std::string_view scheme = "bearer";
  const bool has_scheme =
      starts_with_ignoring_case(value, scheme) && trim(value.substr(scheme.size(), 1)).empty();
  return has_scheme ? trim(value.substr(scheme.size())) : value;
}

void spell_plainly(const Source& source, std::string_view value, std::string& plain) {
  if (source.kind == Source::Kind::body) return fold_name(value, plain);
  if (source.kind == Source::Kind::header) value = without_bearer(value);
  plain = value;
  if (source.kind == Source::Kind::path) plain = to_lower(value);
  if (source.kind != Source::Kind::header || !equals_ignoring_case(source.name, "authorization"))
    return;
  // A scheme is read in any letter case, and with any amount of space after it.
  if (const std::size_t space = value.find_first_of(" \t"); space != npos) {
    plain = to_lower(value.substr(0, space));
    plain.append(" ").append(trim(value.substr(space)));
  }
}

Client* Clients::add(const std::string& name) {
  if (by_name_.contains(name)) return nullptr;
  Client& client = clients_.emplace_back(Client{.name = name});
  by_name_.emplace(client.name, &client);
  return &client;
}

// A key with its case folded is filed apart, so that it opens nothing where case counts. So are
// claims and addresses, which are no secrets, and must open nothing when a caller just says them.
Digest Clients::digest_of(const Source& source, std::string_view text) const {
  Digest digest = digester_(text);
  if (source.kind == Source::Kind::body || source.kind == Source::Kind::path) digest.low += 1;
  if (source.kind == Source::Kind::jwt) digest.low += 2;
  if (source.kind == Source::Kind::ip) digest.low += 3;
  return digest;
}

const Client* Clients::add_key(const Client& client, const Source& source, std::string_view text) {
  return by_key_.emplace(digest_of(source, text), &client).first->second;
}

const Client* Clients::add_hashed_key(const Client& client, std::string_view sha256_hex) {
  return by_hashed_key_.emplace(digester_(to_lower(sha256_hex)), &client).first->second;
}

const Client* Clients::with_key(const Source& source, std::string_view text) const {
  if (knows_stand_ins && text.starts_with('*')) text = text.substr(0, text.find('.'));
  if (const auto found = by_key_.find(digest_of(source, text)); found != by_key_.end()) {
    return found->second;
  }
  if (by_hashed_key_.empty()) return nullptr;
  const auto hash = sha256_hex(text);
  const auto found = by_hashed_key_.find(digester_({hash.data(), hash.size()}));
  return found == by_hashed_key_.end() ? nullptr : found->second;
}

const Client* Clients::named(std::string_view name) const {
  const auto found = by_name_.find(name);
  return found == by_name_.end() ? nullptr : found->second;
}

}  // namespace penstock::policy
