#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace penstock {

// Picks fields out of JSON as it streams past, in bounded memory. A field is named by its keys,
// joined with dots and in lower case; arrays on the way are looked through.
//
// It follows the structure and validates nothing. A parser would stop at NaN, at half a surrogate
// pair or at deep nesting, all of which some servers read and write, and so miss what comes after.
class JsonScanner {
 public:
  static constexpr std::size_t max_value_size = 4096;
  // What lies deeper is skipped.
  static constexpr std::size_t max_depth = 512;

  class Visitor {
   public:
    // A string's text or a number's digits, cut at `max_value_size`.
    virtual void on_value(std::size_t field, std::string_view text) = 0;
    virtual void on_document_end() {}

   protected:
    ~Visitor() = default;
  };

  // The fields and the visitor must outlive the scan.
  void start(std::span<const std::string> fields, Visitor& visitor);

  // Takes the next piece of any number of objects and arrays, one after the other. Any other text
  // between them ends the scan.
  void scan(std::string_view piece);

 private:
  enum class State : std::uint8_t {
    between,
    word,
    string,
    escape,
    code_unit,
    slash,
    line_comment,
    block_comment,
    block_comment_star,
    ended,
  };
  struct Level {
    bool is_object;
    // Of the path to the object or array itself.
    std::size_t path_size;
  };

  void take(char letter);
  void take_between(char letter);
  void take_escape(char letter);
  void take_hex_digit(char letter);
  void open(bool is_object);
  void close();
  bool is_in_object() const;
  void begin_token(State kind);
  void add_text(std::string_view text);
  void add_character(char32_t character);
  void end_token();

  std::span<const std::string> fields_;
  Visitor* visitor_ = nullptr;
  State state_ = State::between;
  std::vector<Level> levels_;
  std::uint64_t skipped_levels_ = 0;
  bool expects_key_ = false;
  // The keys that lead to the present value, each after a dot.
  std::string path_;

  // The key or value under way. Its text is kept only if it is wanted.
  std::string token_;
  bool is_wanted_ = false;
  char32_t code_unit_ = 0;
  unsigned hex_digits_ = 0;
  // The first half of a surrogate pair, or 0.
  char32_t high_surrogate_ = 0;
};

}  // namespace penstock
