#include "logs/json_format.hpp"

#include <algorithm>
#include <array>
#include <boost/json/basic_parser_impl.hpp>
#include <limits>

#include "base/arena.hpp"
#include "base/text.hpp"
#include "logs/json_names.hpp"
#include "logs/timestamp.hpp"

namespace penstock::logs {
namespace {

namespace json = boost::json;
using Error = boost::system::error_code;

constexpr std::size_t max_depth = 64;
// Nothing that is read lies deeper than request.headers.NAME.
constexpr std::size_t deepest_key = 3;
constexpr std::size_t longest_key = 256;

struct Found {
  std::optional<std::string_view> text;
  unsigned rank = 0;
};

// Keeps the values of the keys that mean something, and builds no tree.
struct Handler {
  static constexpr std::size_t max_object_size = std::numeric_limits<std::size_t>::max();
  static constexpr std::size_t max_array_size = max_object_size;
  static constexpr std::size_t max_key_size = max_object_size;
  static constexpr std::size_t max_string_size = max_object_size;

  explicit Handler(Contents& log_contents) : contents(log_contents) {}

  Contents& contents;
  JsonKey root;
  // The key of the value being read, and of each object around it. Null where it is of no interest.
  JsonKey* key = nullptr;
  std::vector<JsonKey*> objects;
  // The start of a key or value that has escapes, and so comes in pieces.
  std::string pieces;

  Arena arena;
  std::array<Found, static_cast<std::size_t>(Role::header)> found;
  Duration duration_unit{};
  std::vector<LineFields::Header>* headers = nullptr;

  void start(LineFields& fields) {
    key = &root;
    objects.clear();
    pieces.clear();
    arena.clear();
    found = {};
    duration_unit = {};
    headers = &fields.headers;
  }

  std::optional<std::string_view> operator[](Role role) const {
    return found[static_cast<std::size_t>(role)].text;
  }

  bool on_object_begin(Error& /*error*/) {
    objects.push_back(objects.size() < deepest_key ? key : nullptr);
    return true;
  }

  bool on_object_end(std::size_t /*size*/, Error& /*error*/) {
    key = objects.back();
    objects.pop_back();
    return true;
  }

  bool on_key(std::string_view name, std::size_t /*size*/, Error& /*error*/) {
    if (!pieces.empty()) name = pieces.append(name);
    key = objects.back() != nullptr && name.size() <= longest_key
              ? objects.back()->child(name, contents)
              : nullptr;
    pieces.clear();
    return true;
  }

  bool add_piece(std::string_view piece) {
    pieces += piece;
    return true;
  }

  bool take(std::string_view last_piece) {
    if (key != nullptr && key->role != Role::none) keep(arena.join(pieces, last_piece));
    pieces.clear();
    return true;
  }

  void keep(std::string_view value) {
    if (key->role == Role::header) {
      // Caddy and Traefik hide credentials so. Taken for a key, it would make all callers one.
      if (value != "REDACTED") headers->push_back({key->column, value});
      return;
    }
    if (key->duration_unit != Duration()) duration_unit = key->duration_unit;
    if (value == "-") value = {};
    Found& best = found[static_cast<std::size_t>(key->role)];
    if (best.text.value_or("").empty() || (!value.empty() && key->rank < best.rank)) {
      best = {value, key->rank};
    }
  }

  // clang-format off
  bool on_key_part(std::string_view piece, std::size_t, Error&) { return add_piece(piece); }
  bool on_string_part(std::string_view piece, std::size_t, Error&) { return add_piece(piece); }
  bool on_number_part(std::string_view piece, Error&) { return add_piece(piece); }
  bool on_string(std::string_view text, std::size_t, Error&) { return take(text); }
  bool on_int64(std::int64_t, std::string_view text, Error&) { return take(text); }
  bool on_uint64(std::uint64_t, std::string_view text, Error&) { return take(text); }
  bool on_double(double, std::string_view text, Error&) { return take(text); }
  bool on_null(Error&) { return take(""); }
  static bool on_bool(bool, Error&) { return true; }
  static bool on_document_begin(Error&) { return true; }
  static bool on_document_end(Error&) { return true; }
  static bool on_array_begin(Error&) { return true; }
  static bool on_array_end(std::size_t, Error&) { return true; }
  static bool on_comment_part(std::string_view, Error&) { return true; }
  static bool on_comment(std::string_view, Error&) { return true; }
  // clang-format on
};

std::optional<Duration> duration_of(const Handler& line) {
  if (const auto seconds = line[Role::seconds])
    return parse_elapsed(*seconds, std::chrono::seconds(1));
  if (line.duration_unit == Duration()) return std::nullopt;
  return parse_elapsed(line[Role::duration].value_or(""), line.duration_unit);
}

// A log that names both the peer and the client stands in for the header that led to the client.
void set_address(const Handler& line, Column* forwarded_for, LineFields& fields) {
  const std::string_view peer = line[Role::peer].value_or("");
  const std::string_view client = line[Role::client].value_or("");
  fields.address = peer.empty() ? client : peer;
  if (forwarded_for != nullptr && !client.empty() && !fields.address.contains(client) &&
      std::ranges::count(fields.headers, forwarded_for, &LineFields::Header::column) == 0) {
    fields.headers.push_back({forwarded_for, client});
  }
}

json::parse_options options() {
  json::parse_options chosen;
  chosen.max_depth = max_depth;
  // nginx copies a header's bytes as they came.
  chosen.allow_invalid_utf8 = true;
  chosen.allow_trailing_commas = true;
  return chosen;
}

}  // namespace

struct JsonFormat::Parser : json::basic_parser<Handler> {
  explicit Parser(Contents& contents)
      : basic_parser(options(), contents), forwarded_for(contents.find("x-forwarded-for")) {}

  Column* forwarded_for;
};

JsonFormat::JsonFormat(Contents& contents) : parser_(std::make_unique<Parser>(contents)) {}
JsonFormat::~JsonFormat() = default;

std::optional<Flaw> JsonFormat::split(std::string_view line, LineFields& fields) {
  parser_->reset();
  Handler& values = parser_->handler();
  values.start(fields);
  Error error;
  if (parser_->write_some(false, line.data(), line.size(), error) != line.size() || error) {
    return Flaw::bad_json;
  }
  fields.time_is_end = !values[Role::start_time];
  fields.time = values[fields.time_is_end ? Role::end_time : Role::start_time].value_or("");
  fields.duration = duration_of(values);
  fields.method = values[Role::method].value_or("");
  fields.request_line = values[Role::request_line].value_or("");
  fields.target = values[Role::target].value_or("");
  if (fields.request_line.starts_with('/')) fields.target = std::exchange(fields.request_line, {});
  if (fields.target.empty() && fields.request_line.empty()) {
    fields.target = values[Role::path].value_or("");
    fields.query = values[Role::query];
  } else {
    fields.query = "";
  }
  fields.status = values[Role::status].value_or("");
  if (const auto host = values[Role::host])
    fields.headers.push_back({&values.contents.host(), *host});
  values.contents.has_resolved_address |= values[Role::client] && !values[Role::peer];
  set_address(values, parser_->forwarded_for, fields);
  return std::nullopt;
}

}  // namespace penstock::logs
