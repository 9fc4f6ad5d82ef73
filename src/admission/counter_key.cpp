#include "admission/counter_key.hpp"

#include <array>

#include "limit/counters.hpp"

namespace penstock::admission {
namespace {

using identity::KeyLabel;
using identity::KeySource;

// Saved counters are found by the digest of these and what follows them: they must never change.
namespace tag {
constexpr char route = 'r';
constexpr char address = 'a';
constexpr char client = 'c';
constexpr char subject = 's';
constexpr char value = 'v';
constexpr char missing = '-';
}  // namespace tag

// A table does not keep the last bit.
Digest as_stored(const Digest& digest) { return {digest.high, digest.low & ~std::uint64_t{1}}; }

}  // namespace

CounterKey CounterKey::of(const Policy& policy, const Limit& limit, const Digest& digest,
                          const KeyLabel& label) {
  const Digest key = as_stored(digest);
  return {key, policy.shares(limit) ? limit.counters->digester().scramble(key) : Digest(), label};
}

void KeyBuilder::add(const Limit& limit, const KeySource& source, const KeyPart& part) {
  if (const auto* const address = std::get_if<IpAddress>(&part)) {
    add_address(source, *address);
  } else if (const auto* const value = std::get_if<std::string_view>(&part)) {
    add_text(tag::value, *value);
    label_as(KeyLabel::Kind::secret);
  } else if (const auto* const owner = std::get_if<identity::KeyOwner>(&part)) {
    const bool is_listed = (label_.client = owner->client) != nullptr;
    is_listed ? add_text(tag::client, owner->client->name) : add_text(tag::subject, owner->subject);
    label_as(is_listed ? KeyLabel::Kind::client : KeyLabel::Kind::secret);
  } else if (const auto* const route = std::get_if<const Route*>(&part)) {
    add_text(tag::route, (*route)->identity);
  } else {
    label_.key_was_missing = true;
    add_text(tag::missing, {});
    if (limit.falls_back_on_address()) add_address({}, std::get<MissingPart>(part).caller);
  }
}

void KeyBuilder::add_address(const KeySource& source, const IpAddress& address) {
  const unsigned bits = address.is_v4() ? source.ipv4_bits : source.ipv6_bits;
  label_.addresses = {address.masked(bits), bits};
  const IpAddress::Bytes& bytes = label_.addresses.first.bytes();
  add_text(tag::address, {reinterpret_cast<const char*>(bytes.data()), bytes.size()});
  label_as(KeyLabel::Kind::address);
}

void KeyBuilder::add_text(char tag, std::string_view text) {
  const std::size_t size = text.size();
  const std::array<char, 4> prefix{tag, static_cast<char>(size), static_cast<char>(size >> 8),
                                   static_cast<char>(size >> 16)};
  text_.append(prefix.data(), prefix.size()).append(text);
}

// A key made of several parts is shown as a handle, except that the route adds nothing to hide.
void KeyBuilder::label_as(KeyLabel::Kind kind) {
  label_.kind = label_.kind == KeyLabel::Kind::everyone ? kind : KeyLabel::Kind::secret;
}

CounterKey KeyBuilder::finish(const Policy& policy, const Limit& limit) {
  const limit::Counters& counters = *limit.counters;
  if (!policy.shares(limit)) {
    return {text_.empty() ? counters.shared_key() : counters.digester()(text_), {}, label_};
  }
  // On Cluster this decides the slot, which counters for all callers should not all share.
  const std::string& text = text_.empty() ? counters.identity() : text_;
  if (text != fingerprinted_) fingerprint_ = as_stored(fingerprint_of(fingerprinted_ = text));
  return {counters.digester().scramble(fingerprint_), fingerprint_, label_};
}

limit::CounterCheck make_check(const Policy& policy, const Limit& limit, const CounterKey& key,
                               const limit::Allowance& allowance, const Terms& terms) {
  const bool is_everyones = key.label.kind == KeyLabel::Kind::everyone;
  return {.counters = limit.counters.get(),
          .key = key.digest,
          .rule = {limit.shape, allowance.quota, allowance.capacity,
                   limit.calendar_for(key.label.client)},
          .cost = terms.cost.units,
          .max_wait = limit.max_wait,
          .ban = is_everyones ? Duration() : limit.ban,
          .provisional = terms.cost.is_reservation() || terms.count_statuses != nullptr,
          .dry_run = limit.dry_run,
          .never_overflows = is_everyones || key.label.kind == KeyLabel::Kind::client,
          .is_shared = policy.shares(limit),
          .fingerprint = key.fingerprint};
}

std::string key_word(const Limit& limit, const KeyLabel& label, std::string_view route,
                     const Digest& key) {
  if (limit.per.size() > 1) return identity::KeyHandle::of(key).text();
  return limit.is_per(KeySource::Kind::route) ? std::string(route) : label.text(key);
}

}  // namespace penstock::admission
