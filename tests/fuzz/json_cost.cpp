
#include <boost/json/parse.hpp>
#include <boost/json/serialize.hpp>
#include <format>

#include "cost/meter.hpp"
#include "fuzz/target.hpp"

namespace penstock::fuzz {
namespace {

namespace json = boost::json;
using namespace std::string_literals;

const std::vector<std::string> json_fields{"a", "usage.total"};
const cost::Cost cost{
    .sources = {*cost::CostSource::parse("json:a"), *cost::CostSource::parse("json:usage.total")}};

struct Values final : JsonScanner::Visitor {
  explicit Values(const std::vector<std::string_view>& pieces) {
    JsonScanner scanner;
    scanner.start(json_fields, *this);
    for (const std::string_view piece : pieces) scanner.scan(piece);
  }

  void on_value(std::size_t field, std::string_view text) override {
    lines.push_back(std::format("{}={}\n", json_fields[field], text));
    all += lines.back();
  }

  std::vector<std::string> lines;
  std::string all;
};

// What the scanner should find in the tree. Strings alone are all that survive being parsed.
void walk(const json::value& value, const std::string& path, bool strings_only,
          std::vector<std::string>& lines) {
  if (value.is_object()) {
    for (const auto& member : value.get_object()) {
      walk(member.value(), path + "." + to_lower(member.key()), strings_only, lines);
    }
  } else if (value.is_array()) {
    for (const json::value& item : value.get_array()) walk(item, path, strings_only, lines);
  } else if (!path.empty() && std::ranges::count(json_fields, path.substr(1)) > 0 &&
             (value.is_string() || (value.is_number() && !strings_only))) {
    const std::string text =
        value.is_string() ? std::string(value.get_string()) : json::serialize(value);
    lines.push_back(
        std::format("{}={}\n", path.substr(1), text.substr(0, JsonScanner::max_value_size)));
  }
}

void check_against_boost(std::string_view input, const Values& found) {
  json::parse_options lenient;
  lenient.allow_comments = lenient.allow_trailing_commas = true;
  boost::system::error_code error;
  const json::value document = json::parse(input, error, {}, lenient);
  if (error) return;
  // The tree keeps only the last of repeated keys, so the scanner may find more.
  std::vector<std::string> expected;
  walk(document, "", true, expected);
  for (const std::string& line : expected) {
    require(std::ranges::count(found.lines, line) > 0, "every string in the tree is found");
  }
  expected.clear();
  walk(document, "", false, expected);
  require(Values({json::serialize(document)}).lines == expected,
          "the values found are those in the tree");
}

std::string metered(const std::vector<std::string_view>& pieces, std::string_view name,
                    std::string_view value) {
  http::ResponseHead head;
  head.fields.add(name, value);
  cost::Meter meter;
  meter.start(cost, head);
  for (const std::string_view piece : pieces) meter.on_data(piece);
  require(meter.total().value_or(0) >= 0 && meter.total() <= limit::max_units,
          "a cost is within bounds");
  return std::to_string(meter.total().value_or(-1));
}

void check_json(std::string_view input) {
  const std::vector<std::string_view> pieces = cut(input);
  const Values found({input});
  require_same(found.all, Values(pieces).all, "values are the same however the text is cut");
  check_against_boost(input, found);
  for (const auto& [name, value] :
       {std::pair("Content-Type", "text/event-stream"), std::pair("Content-Encoding", "gzip")}) {
    require_same(metered({input}, name, value), metered(pieces, name, value),
                 "a cost is the same however the body is cut");
  }
}

const Target json_cost(
    "json_cost", check_json,
    {R"({"b":{"a":1},"A":["x\n\u00e9\ud83d\ude00",-1.5e3,null],"usage":[{"total":"7"},],/*c*/})",
     "\xEF\xBB\xBF{\"a\":true}\n// c\n[{\"\\u0061\":2}]",
     "event: b\r\ndata: {\"usage\":\r\ndata:{\"total\":5}}\r\n\r\n: c\ndata: [DONE]\n\n",
     // Deflate's stored block.
     "\1\7\0\xf8\xff{\"a\":5}"s});

}  // namespace
}  // namespace penstock::fuzz
