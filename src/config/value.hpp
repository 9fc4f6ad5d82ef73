#pragma once

#include <cstdint>

#include <optional>
#include <ranges>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/time.hpp"

namespace penstock::config {

class Map;
struct MapEntry;
struct YamlNode;

using Names = std::span<const std::string_view>;

// A value in a config file, or the absence of one.
//
// Each reader returns nothing for an absent value. For a bad one it also reports an error at the
// value's position, so that loading goes on and finds the rest:
//
//   const Map map = value.map({"connect", "idle"});
//   map["connect"].duration().into(timeouts.connect);
class Value {
 public:
  template <class Type>
  struct Read : std::optional<Type> {
    using std::optional<Type>::optional;

    // Leaves the target, and so its default, alone if there is nothing.
    template <class Target>
    void into(Target& target) const {
      if (!*this) return;
      const Type& value = **this;
      target = static_cast<Target>(value);
    }
  };

  Value() = default;
  explicit Value(const YamlNode* node) : node_(node) {}

  explicit operator bool() const { return node_ != nullptr; }
  bool is_map() const;
  bool is_list() const;
  // Null, or the empty string.
  bool is_empty() const;
  // Not a map, a list or empty.
  bool is_text() const { return !is_map() && !is_list() && !is_empty(); }
  // Whether it is this word, in any letter case. Reports nothing.
  bool is(std::string_view word) const;
  // `off`, `none` or `false`.
  bool is_off() const;
  int line() const;
  int column() const;

  // Never empty.
  Read<std::string> text() const;
  Read<bool> flag() const;
  // Takes 10000, 10_000 and "10,000".
  Read<std::int64_t> number(std::int64_t min, std::int64_t max) const;
  Read<Duration> duration(Duration min = std::chrono::milliseconds(1)) const;
  // Bytes: 512, 64KiB, 10MB.
  Read<std::uint64_t> size() const;
  // The index of its text among these.
  Read<std::size_t> choice(std::initializer_list<std::string_view> words) const;
  // A file's name, relative to the config's folder.
  Read<std::string> path() const;
  std::string resolve(const std::string& path) const;
  // The content of the file that it names, which is watched from then on.
  Read<std::string> file() const;

  // A list's items; anything else is a list of one.
  std::vector<Value> items() const;
  // Those items that have text, each with its text.
  std::vector<std::pair<Value, std::string>> texts() const;
  // A map with these keys and no others. Where a typo can turn a secret into a key, `has_secrets`
  // keeps unknown keys out of errors, unless they are close to a known one.
  Map map(std::initializer_list<std::string_view> keys, bool has_secrets = false) const;
  // The same, but anything other than a map is short for the first key: `5/s` for `{rate: 5/s}`.
  Map map_or_first(std::initializer_list<std::string_view> keys, bool has_secrets = false) const;
  // A map whose keys the user chooses.
  std::vector<MapEntry> entries() const;
  // The value of one key, whatever others the map has.
  Value find(std::string_view key) const;

  void error(std::string message) const;
  // Reports `expected <what>, not "<its text>"`, and returns nothing for a reader to pass on.
  std::nullopt_t expected(std::string_view what) const;
  // Reports `unknown <what> "<its text>"`, with the closest of the known ones or else all of them.
  void unknown(std::string_view what, Names known) const;

 private:
  const YamlNode* node_ = nullptr;
};

struct MapEntry {
  std::string name;
  Value key;
  Value value;
};

class Map {
 public:
  // False if the value was absent or not a map. No key is then reported as missing.
  explicit operator bool() const { return static_cast<bool>(self_); }

  Value operator[](std::string_view key) const;
  // The same, but reports the key's absence.
  Value require(std::string_view key) const;
  // Reports the key if it is there: `"key" <reason>`.
  void forbid(std::string_view key, std::string_view reason) const;
  // A key that seems to be missing may then be the misspelt one, which has been reported.
  bool has_unknown_key() const { return has_unknown_key_; }

 private:
  friend class Value;

  Value self_;
  std::vector<MapEntry> entries_;
  bool has_unknown_key_ = false;
};

// The keys of a std::map, for Value::unknown().
std::vector<std::string_view> names_in(const auto& map) {
  return {std::from_range, std::views::keys(map)};
}

// Takes 10000, 10_000, 10,000, 10k and 1.5M.
std::optional<std::int64_t> parse_count(std::string_view text);

}  // namespace penstock::config
