#include "logs/json_format.hpp"

#include <algorithm>
#include <array>
#include <boost/json/basic_parser_impl.hpp>
#include <limits>

#include "base/arena.hpp"
#include "base/text.hpp"
#include "logs/json_key.hpp"
#include "logs/timestamp.hpp"

namespace penstock::logs {
namespace {

namespace json = boost::json;
using ErrorCode = boost::system::error_code;

constexpr std::size_t max_depth = 64;
// Nothing that is read lies deeper than request.headers.NAME.
constexpr std::size_t max_key_depth = 3;
constexpr std::size_t max_key_length = 256;

struct FieldValue {
  std::optional<std::string_view> text;
  unsigned rank = 0;
};

// Keeps the values of the keys that have a role, and builds no tree.
struct JsonLineHandler {
  static constexpr std::size_t max_object_size = std::numeric_limits<std::size_t>::max();
  static constexpr std::size_t max_array_size = max_object_size;
  static constexpr std::size_t max_key_size = max_object_size;
  static constexpr std::size_t max_string_size = max_object_size;

  explicit JsonLineHandler(LogSchema& log_schema) : schema(log_schema) {}

  LogSchema& schema;
  JsonKey root;
  // The key of the value being read, and of each object around it. Null where it is of no interest.
  JsonKey* key = nullptr;
  std::vector<JsonKey*> objects;
  // The start of a key or value that has escapes, and so comes in pieces.
  std::string pieces;

  Arena arena;
  std::array<FieldValue, static_cast<std::size_t>(FieldRole::header)> found;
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

  std::optional<std::string_view> operator[](FieldRole role) const {
    return found[static_cast<std::size_t>(role)].text;
  }

  bool on_object_begin(ErrorCode& /*error*/) {
    objects.push_back(objects.size() < max_key_depth ? key : nullptr);
    return true;
  }

  bool on_object_end(std::size_t /*size*/, ErrorCode& /*error*/) {
    key = objects.back();
    objects.pop_back();
    return true;
  }

  bool on_key(std::string_view name, std::size_t /*size*/, ErrorCode& /*error*/) {
    if (!pieces.empty()) name = pieces.append(name);
    key = objects.back() != nullptr && name.size() <= max_key_length
              ? objects.back()->child(name, schema)
              : nullptr;
    pieces.clear();
    return true;
  }

  bool add_piece(std::string_view piece) {
    pieces += piece;
    return true;
  }

  bool take(std::string_view last_piece) {
    if (key != nullptr && key->role != FieldRole::none) keep(arena.join(pieces, last_piece));
    pieces.clear();
    return true;
  }

  void keep(std::string_view value) {
    if (key->role == FieldRole::header) {
      // Caddy and Traefik hide credentials this way. As a key, it would merge all callers.
      if (value != "REDACTED") headers->push_back({key->column, value});
      return;
    }
    if (key->duration_unit != Duration()) duration_unit = key->duration_unit;
    if (value == "-") value = {};
    FieldValue& best = found[static_cast<std::size_t>(key->role)];
    if (best.text.value_or("").empty() || (!value.empty() && key->rank < best.rank)) {
      best = {value, key->rank};
    }
  }

  // clang-format off
  bool on_key_part(std::string_view piece, std::size_t, ErrorCode&) { return add_piece(piece); }
  bool on_string_part(std::string_view piece, std::size_t, ErrorCode&) { return add_piece(piece); }
  bool on_number_part(std::string_view piece, ErrorCode&) { return add_piece(piece); }
  bool on_string(std::string_view text, std::size_t, ErrorCode&) { return take(text); }
  bool on_int64(std::int64_t, std::string_view text, ErrorCode&) { return take(text); }
  bool on_uint64(std::uint64_t, std::string_view text, ErrorCode&) { return take(text); }
  bool on_double(double, std::string_view text, ErrorCode&) { return take(text); }
  bool on_null(ErrorCode&) { return take(""); }
  static bool on_bool(bool, ErrorCode&) { return true; }
  static bool on_document_begin(ErrorCode&) { return true; }
  static bool on_document_end(ErrorCode&) { return true; }
  static bool on_array_begin(ErrorCode&) { return true; }
  static bool on_array_end(std::size_t, ErrorCode&) { return true; }
  static bool on_comment_part(std::string_view, ErrorCode&) { return true; }
  static bool on_comment(std::string_view, ErrorCode&) { return true; }
  // clang-format on
};

std::optional<Duration> duration_of(const JsonLineHandler& line) {
  if (const auto seconds = line[FieldRole::seconds])
    return parse_elapsed(*seconds, std::chrono::seconds(1));
  if (line.duration_unit == Duration()) return std::nullopt;
  return parse_elapsed(line[FieldRole::duration].value_or(""), line.duration_unit);
}

// If a log has both the peer and the client, the client replaces a missing X-Forwarded-For.
void set_address(const JsonLineHandler& line, Column* forwarded_for, LineFields& fields) {
  const std::string_view peer = line[FieldRole::peer].value_or("");
  const std::string_view client = line[FieldRole::client].value_or("");
  fields.address = peer.empty() ? client : peer;
  if (forwarded_for != nullptr && !client.empty() && !fields.address.contains(client) &&
      std::ranges::count(fields.headers, forwarded_for, &LineFields::Header::column) == 0) {
    fields.headers.push_back({forwarded_for, client});
  }
}

// nginx copies a header's bytes as they came, so they may not be UTF-8.
json::parse_options options() {
  json::parse_options options;
  options.max_depth = max_depth;
  options.allow_invalid_utf8 = options.allow_trailing_commas = true;
  return options;
}

}  // namespace

struct JsonFormat::Impl : json::basic_parser<JsonLineHandler> {
  explicit Impl(LogSchema& schema)
      : basic_parser(options(), schema), forwarded_for(schema.find("x-forwarded-for")) {}

  Column* forwarded_for;
};

JsonFormat::JsonFormat(LogSchema& schema) : parser_(std::make_unique<Impl>(schema)) {}
JsonFormat::~JsonFormat() = default;

std::optional<SkipReason> JsonFormat::split(std::string_view line, LineFields& fields) {
  parser_->reset();
  JsonLineHandler& values = parser_->handler();
  values.start(fields);
  ErrorCode error;
  if (parser_->write_some(false, line.data(), line.size(), error) != line.size() || error) {
    return SkipReason::bad_json;
  }
  fields.time_is_end = !values[FieldRole::start_time];
  fields.time =
      values[fields.time_is_end ? FieldRole::end_time : FieldRole::start_time].value_or("");
  fields.duration = duration_of(values);
  fields.method = values[FieldRole::method].value_or("");
  fields.request_line = values[FieldRole::request_line].value_or("");
  fields.target = values[FieldRole::target].value_or("");
  if (fields.request_line.starts_with('/')) fields.target = std::exchange(fields.request_line, {});
  if (fields.target.empty() && fields.request_line.empty()) {
    fields.target = values[FieldRole::path].value_or("");
    fields.query = values[FieldRole::query];
  } else {
    fields.query = "";
  }
  fields.status = values[FieldRole::status].value_or("");
  if (const auto host = values[FieldRole::host])
    fields.headers.push_back({&values.schema.host(), *host});
  values.schema.has_resolved_address |= values[FieldRole::client] && !values[FieldRole::peer];
  set_address(values, parser_->forwarded_for, fields);
  return std::nullopt;
}

}  // namespace penstock::logs
