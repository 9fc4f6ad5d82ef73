#pragma once

#include <span>

#include "admission/counter_key.hpp"

// Finds a counter without a request, from what an operator knows of it.
namespace penstock::admission {

// What is known of a key. It has only names, and so outlives reloads.
struct KeyInfo {
  Digest key;
  identity::KeyLabel::Kind kind = identity::KeyLabel::Kind::everyone;
  IpRange addresses;
  // Each is empty unless it is a part of the key.
  std::string client;
  std::string route;
  // As in a MatchedLimit; empty when not known.
  std::string rate_owner;
  std::string plan;
};

// Whether an address, or "all", stands for a caller who lacked that part of the key.
enum class WordMeaning { missing_part, literal };

// Takes a word for each source in the limit's `per`. Nothing if a word cannot be its part.
std::optional<KeyInfo> parse_key_words(const Policy& policy, const Limit& limit,
                                       std::span<const std::string> words, WordMeaning meaning);

// One counter, ready to be read or reset.
struct NamedCounter {
  limit::CounterCheck check;
  // What finds it again. It gives no secret away.
  std::string key;
  // Whose it is, in words.
  std::string name;
  // False if its rate depends on a plan that only a request can tell.
  bool knows_rate = true;
};

NamedCounter find_counter(const Policy& policy, const Limit& limit, const KeyInfo& info);

}  // namespace penstock::admission
