#include "config/value.hpp"

#include <algorithm>

#include <cmath>
#include <format>

#include "base/duration.hpp"
#include "base/text.hpp"
#include "config/document.hpp"

namespace penstock::config {
namespace {

using Kind = YamlNode::Kind;

// Keys and keywords are read in any letter case, and with either of - and _.
bool is_same_word(std::string_view left, std::string_view right) {
  const auto fold = [](char character) { return character == '-' ? '_' : to_lower(character); };
  return std::ranges::equal(left, right, {}, fold, fold);
}

std::size_t edit_distance(std::string_view from, std::string_view to) {
  auto row = std::views::iota(0UZ, to.size() + 1) | std::ranges::to<std::vector>();
  for (const char character : from) {
    std::size_t diagonal = row[0]++;
    for (std::size_t index = 1; index < row.size(); ++index) {
      const std::size_t replaced =
          diagonal + (to_lower(character) == to_lower(to[index - 1]) ? 0 : 1);
      diagonal =
          std::exchange(row[index], std::min({replaced, row[index] + 1, row[index - 1] + 1}));
    }
  }
  return row.back();
}

std::string_view shortened(std::string_view text) { return text.substr(0, 80); }

std::string suggestion(std::string_view word, Names known) {
  constexpr std::size_t max_listed = 24;
  constexpr std::size_t max_compared = 1000;
  std::string_view closest;
  std::size_t min_distance = std::max<std::size_t>(word.size() / 3, 2) + 1;
  for (const std::string_view candidate : known.first(std::min(known.size(), max_compared))) {
    const std::size_t distance = edit_distance(word, shortened(candidate));
    if (distance < min_distance && distance < word.size()) {
      min_distance = distance;
      closest = candidate;
    }
  }
  if (!closest.empty()) return std::format("; did you mean \"{}\"?", closest);
  if (known.empty() || known.size() > max_listed) return {};
  return std::format("; expected one of: {}", join(known, ", "));
}

}  // namespace

std::optional<std::int64_t> parse_count(std::string_view text) {
  text = trim(text);
  const double scale = text.ends_with('k') || text.ends_with('K') ? 1e3
                       : text.ends_with('M')                      ? 1e6
                                                                  : 1;
  if (scale > 1) text.remove_suffix(1);
  std::string digits;
  for (std::size_t index = 0; index < text.size(); ++index) {
    const bool is_separator =
        (text[index] == ',' || text[index] == '_') && index > 0 && (text.size() - index) % 4 == 0;
    if (!is_separator) digits += text[index];
  }
  // Without a suffix, 1.000 is one to some people and a thousand to others.
  if (scale == 1) return parse_number<std::int64_t>(digits);
  const double count = parse_number<double>(digits).value_or(-1) * scale;
  if (std::isnan(count) || count < 0 || count >= 1e18 || std::abs(count - std::round(count)) > 1e-6)
    return {};
  return std::llround(count);
}

bool Value::is_map() const { return node_ != nullptr && node_->kind == Kind::map; }
bool Value::is_list() const { return node_ != nullptr && node_->kind == Kind::list; }
bool Value::is_empty() const { return is("") || (node_ != nullptr && node_->kind == Kind::null); }
bool Value::is_off() const { return is("off") || is("none") || is("false"); }
int Value::line() const { return node_->line; }
int Value::column() const { return node_->column; }

bool Value::is(std::string_view word) const {
  return node_ != nullptr && node_->kind == Kind::scalar && is_same_word(trim(node_->text), word);
}

void Value::error(std::string message) const {
  if (node_ == nullptr || node_->kind == Kind::invalid) return;
  node_->document->error(node_->line, node_->column, std::move(message));
}

std::nullopt_t Value::expected(std::string_view what) const {
  if (node_ == nullptr) return std::nullopt;
  const std::string found = is_map()     ? "a map"
                            : is_list()  ? "a list"
                            : is_empty() ? "nothing"
                                         : std::format("\"{}\"", shortened(node_->text));
  error(std::format("expected {}, not {}", what, found));
  return std::nullopt;
}

void Value::unknown(std::string_view what, Names known) const {
  const std::string_view word = shortened(node_->text);
  error(std::format("unknown {} \"{}\"{}", what, word, suggestion(word, known)));
}

Value::Read<std::string> Value::text() const {
  if (node_ == nullptr) return {};
  if (node_->kind == Kind::scalar && !is_empty()) return node_->text;
  return expected("a single value");
}

Value::Read<bool> Value::flag() const {
  if (is("true") || is("yes") || is("on")) return true;
  if (is("false") || is("no") || is("off")) return false;
  return expected("true or false");
}

Value::Read<std::int64_t> Value::number(std::int64_t min, std::int64_t max) const {
  if (node_ == nullptr) return {};
  const auto count = parse_count(node_->text);
  if (count && *count >= min && *count <= max) return *count;
  return expected(std::format("a whole number from {} to {}", min, max));
}

Value::Read<Duration> Value::duration(Duration min) const {
  if (node_ == nullptr) return {};
  const auto parsed = parse_duration(node_->text);
  if (parsed && *parsed >= min) return *parsed;
  return expected(parsed ? "at least " + short_text(min)
                         : "a duration such as 250ms, 10s, 15min, 2h or 1day (up to ten years)");
}

Value::Read<std::uint64_t> Value::size() const {
  if (node_ == nullptr) return {};
  // A lone letter is binary, as in nginx.
  constexpr std::pair<std::string_view, double> units[] = {
      {"", 1},         {"b", 1},        {"kb", 1e3},    {"mb", 1e6},   {"gb", 1e9},
      {"tb", 1e12},    {"k", 0x1p10},   {"m", 0x1p20},  {"g", 0x1p30}, {"kib", 0x1p10},
      {"mib", 0x1p20}, {"gib", 0x1p30}, {"tib", 0x1p40}};
  const std::string_view whole = trim(node_->text);
  const std::string_view digits = whole.substr(0, whole.find_first_not_of("0123456789."));
  const auto count = parse_number<double>(digits);
  for (const auto& [name, bytes] : units) {
    if (count && equals_ignoring_case(trim(whole.substr(digits.size())), name) &&
        *count * bytes < 1e18 && (bytes > 1 || !digits.contains('.'))) {
      return static_cast<std::uint64_t>(*count * bytes);
    }
  }
  return expected("a size such as 512, 64KiB or 10MB");
}

Value::Read<std::size_t> Value::choice(std::initializer_list<std::string_view> words) const {
  if (!text()) return {};
  const auto* const found = std::ranges::find_if(words, [&](auto word) { return is(word); });
  if (found != words.end()) return found - words.begin();
  unknown("value", words);
  return {};
}

Value::Read<std::string> Value::path() const {
  const auto name = text();
  if (!name) return {};
  return node_->document->resolve(*name);
}

std::string Value::resolve(const std::string& path) const { return node_->document->resolve(path); }

Value::Read<std::string> Value::file() const {
  const auto name = path();
  if (!name) return {};
  auto content = node_->document->report().read_file(*name);
  if (content) return *std::move(content);
  error(std::format("cannot read {}: {}", *name, content.error()));
  return {};
}

std::vector<Value> Value::items() const {
  if (node_ == nullptr) return {};
  if (!is_list()) return {*this};
  return std::vector<Value>(node_->children.begin(), node_->children.end());
}

std::vector<std::pair<Value, std::string>> Value::texts() const {
  std::vector<std::pair<Value, std::string>> texts;
  for (const Value item : items()) {
    if (const auto text = item.text()) texts.emplace_back(item, *text);
  }
  return texts;
}

std::vector<MapEntry> Value::entries() const {
  std::vector<MapEntry> entries;
  if (!is_map()) {
    // The text is not shown: it may be a secret that belongs inside the map.
    if (node_ != nullptr) error("expected a map of keys and values");
    return entries;
  }
  for (std::size_t index = 0; index < node_->children.size(); index += 2) {
    const YamlNode* const key = node_->children[index];
    entries.push_back({key->text, Value(key), Value(node_->children[index + 1])});
  }
  return entries;
}

Value Value::find(std::string_view key) const {
  for (const MapEntry& entry : entries()) {
    if (entry.key.is(key)) return entry.value;
  }
  return {};
}

Map Value::map_or_first(std::initializer_list<std::string_view> keys, bool has_secrets) const {
  if (is_map()) return map(keys, has_secrets);
  Map map;
  map.entries_.push_back({std::string(*keys.begin()), *this, *this});
  return map;
}

Map Value::map(std::initializer_list<std::string_view> keys, bool has_secrets) const {
  Map map;
  if (is_map()) map.self_ = *this;
  for (MapEntry& entry : entries()) {
    const auto known = std::ranges::find_if(keys, [&](auto key) { return entry.key.is(key); });
    if (known == keys.end()) {
      // Keys that begin with x- are the user's own, a place to keep anchors.
      if (node_ == node_->document->root() && entry.name.starts_with("x-")) continue;
      const std::string help = suggestion(shortened(entry.name), keys);
      if (entry.name.contains(':')) {
        // As in {password:hunter2}, which must not be shown.
        entry.key.error("a key needs a space after its colon");
      } else if (has_secrets && !help.ends_with('?')) {
        entry.key.error("unknown key" + help);
      } else {
        entry.key.unknown("key", keys);
      }
      map.has_unknown_key_ = true;
    } else if (const Value earlier = map[*known]) {
      entry.key.error(std::format("\"{}\" is already set on line {}", *known, earlier.line()));
    } else {
      entry.name = *known;
      map.entries_.push_back(std::move(entry));
    }
  }
  return map;
}

Value Map::operator[](std::string_view key) const {
  const auto found = std::ranges::find(entries_, key, &MapEntry::name);
  return found == entries_.end() ? Value() : found->value;
}

Value Map::require(std::string_view key) const {
  const Value value = (*this)[key];
  if (!value && !has_unknown_key_) self_.error(std::format("\"{}\" is missing", key));
  return value;
}

void Map::forbid(std::string_view key, std::string_view reason) const {
  const auto found = std::ranges::find(entries_, key, &MapEntry::name);
  if (found != entries_.end()) found->key.error(std::format("\"{}\" {}", key, reason));
}

}  // namespace penstock::config
