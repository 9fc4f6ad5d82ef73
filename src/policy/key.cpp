#include "policy/key.hpp"

#include "limit/counters.hpp"

namespace penstock::policy {
namespace {

// Saved counters are found by the digest of these and what follows them: they must never change.
namespace part {
constexpr char route = 'r';
constexpr char address = 'a';
constexpr char client = 'c';
constexpr char subject = 's';
constexpr char value = 'v';
constexpr char absent = '-';
}  // namespace part

// Without the last bit, which a table does not keep.
Digest storable_fingerprint_of(std::string_view text) {
  Digest fingerprint = fingerprint_of(text);
  fingerprint.low &= ~std::uint64_t{1};
  return fingerprint;
}

}  // namespace

void Key::clear() {
  text_.clear();
  holder_ = {};
}

void Key::add_route(const Route& route) { add_text(part::route, route.identity); }

void Key::add_address(const Source& source, const IpAddress& address) {
  const unsigned bits = address.is_v4() ? source.ipv4_bits : source.ipv6_bits;
  holder_.addresses = {address.masked(bits), bits};
  const IpAddress::Bytes& bytes = holder_.addresses.first.bytes();
  add_text(part::address, {reinterpret_cast<const char*>(bytes.data()), bytes.size()});
  note_part(Holder::Kind::address);
}

void Key::add_client(const Client& client) {
  holder_.client = &client;
  add_text(part::client, client.name);
  note_part(Holder::Kind::client);
}

void Key::add_subject(std::string_view subject) {
  add_text(part::subject, subject);
  note_part(Holder::Kind::secret);
}

void Key::add_value(std::string_view value) {
  add_text(part::value, value);
  note_part(Holder::Kind::secret);
}

void Key::add_absence(const Limit& limit, const IpAddress& caller) {
  holder_.key_was_missing = true;
  add_text(part::absent, {});
  if (limit.falls_back_on_address()) add_address(Source{}, caller);
}

void Key::add_text(char kind, std::string_view text) {
  const std::size_t size = text.size();
  const std::array<char, 4> prefix{kind, static_cast<char>(size), static_cast<char>(size >> 8),
                                   static_cast<char>(size >> 16)};
  text_.append(prefix.data(), prefix.size()).append(text);
}

// A key made of several parts is shown as a handle, except that the route adds nothing to hide.
void Key::note_part(Holder::Kind kind) {
  holder_.kind = holder_.kind == Holder::Kind::everyone ? kind : Holder::Kind::secret;
}

const Digest& Key::fingerprint(std::string_view text) {
  if (text != fingerprinted_) {
    fingerprinted_ = text;
    fingerprint_ = storable_fingerprint_of(text);
  }
  return fingerprint_;
}

void Key::aim(limit::Claim& claim, const Snapshot& snapshot, const Limit& limit) {
  limit::Counters& counters = *limit.counters;
  claim.counters = &counters;
  if (!snapshot.shares(limit)) {
    claim.key = text_.empty() ? counters.shared_key() : counters.digester()(text_);
    return;
  }
  claim.keeper = limit::Keeper::store;
  // On Cluster this decides the slot, which counters for all callers should not all share.
  claim.fingerprint = fingerprint(text_.empty() ? counters.identity() : text_);
  claim.key = counters.digester().scramble(claim.fingerprint);
}

void aim_at(const Digest& key, limit::Claim& claim, const Snapshot& snapshot, const Limit& limit) {
  claim.counters = limit.counters.get();
  claim.key = {key.high, key.low & ~std::uint64_t{1}};
  if (!snapshot.shares(limit)) return;
  claim.keeper = limit::Keeper::store;
  claim.fingerprint = claim.counters->digester().scramble(claim.key);
}

void set_rule(limit::Claim& claim, const Limit& limit, const Holder& holder,
              const Allowance& allowance) {
  const std::size_t billing = holder.client == nullptr ? 0 : holder.client->billing;
  claim.rule = {limit.shape, allowance.quota, allowance.capacity,
                limit.calendars.empty() ? nullptr : limit.calendars[billing].get()};
  const bool is_shared = holder.kind == Holder::Kind::everyone;
  claim.ban = is_shared ? Duration() : limit.ban;
  claim.privileged = is_shared || holder.kind == Holder::Kind::client;
}

}  // namespace penstock::policy
