#pragma once

#include <variant>

#include "admission/policy.hpp"
#include "identity/caller.hpp"
#include "identity/key_label.hpp"
#include "limit/check.hpp"

// Names a limit's counters, for a request and for an operator alike.
namespace penstock::admission {

// A part of the key that the caller, at this address, did not send.
struct MissingPart {
  IpAddress caller;
};

// What one source in a limit's `per` yields. A value has been normalized.
using KeyPart =
    std::variant<MissingPart, const Route*, IpAddress, identity::KeyOwner, std::string_view>;

struct CounterKey {
  Digest digest;
  // Only for a limit that is counted in the store.
  Digest fingerprint;
  identity::KeyLabel label;

  // For a counter that is known by its digest alone.
  static CounterKey of(const Policy& policy, const Limit& limit, const Digest& digest,
                       const identity::KeyLabel& label);
};

// Made to be reused.
class KeyBuilder {
 public:
  // `part_of` takes each source in turn. If it returns no part, there is no key.
  std::optional<CounterKey> build(const Policy& policy, const Limit& limit, const auto& part_of) {
    text_.clear();
    label_ = {};
    for (const identity::KeySource& source : limit.per) {
      const std::optional<KeyPart> part = part_of(source);
      if (!part) return std::nullopt;
      add(limit, source, *part);
    }
    return finish(policy, limit);
  }

 private:
  void add(const Limit& limit, const identity::KeySource& source, const KeyPart& part);
  void add_address(const identity::KeySource& source, const IpAddress& address);
  void add_text(char tag, std::string_view text);
  void label_as(identity::KeyLabel::Kind kind);
  CounterKey finish(const Policy& policy, const Limit& limit);

  // The parts, each with its tag and length, so that no two keys read alike.
  std::string text_;
  identity::KeyLabel label_;
  // A fingerprint is slow to make, and a request's limits mostly share one key.
  std::string fingerprinted_;
  Digest fingerprint_;
};

// What to ask of that counter.
limit::CounterCheck make_check(const Policy& policy, const Limit& limit, const CounterKey& key,
                               const limit::Allowance& allowance, const Terms& terms = {});

// The one word by which an operator can find the counter again. `route` is the name of the route
// that brought the limit in.
std::string key_word(const Limit& limit, const identity::KeyLabel& label, std::string_view route,
                     const Digest& key);

}  // namespace penstock::admission
