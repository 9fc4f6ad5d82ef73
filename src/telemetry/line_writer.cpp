#include "telemetry/line_writer.hpp"

#include <boost/json/serialize.hpp>
#include <boost/json/string.hpp>
#include <format>

#include "base/unicode.hpp"

namespace penstock::telemetry {
namespace {

constexpr std::size_t batch_size = 30 * 1024;
// A longer value is cut, so that a caller cannot fill the log with a few requests.
constexpr std::size_t max_value_size = 4096;
// What nginx, and so the tools that read its logs, call a request whose client closed the
// connection.
constexpr unsigned client_closed_request = 499;

// With the top bit set, so that it always has 16 digits.
Digits id_half(const Digest& digest) { return Digits(digest.high | 1ULL << 63, 16); }

bool is_plain(char character) {
  return (character >= ' ') & (character <= '~') & (character != '"') & (character != '\\');
}

// With no early exit, the compiler can test many characters at once.
bool is_plain(std::string_view text) {
  unsigned char needs_escape = 0;
  for (const char character : text)
    needs_escape |= static_cast<unsigned char>(!is_plain(character));
  return needs_escape == 0;
}

std::string_view or_dash(std::string_view text) { return text.empty() ? "-" : text; }

unsigned status_of(const RequestRecord& record) {
  return record.status != 0 ? record.status : client_closed_request;
}

// The greatest is the limit that the line names: the one that refused for longest, or would
// have, or else one that tells callers apart.
auto relevance(const admission::MatchedLimit& matched, const limit::DecisionEntry& entry) {
  return std::tuple(entry.refuses(), entry.result.lacked_room, entry.result.wait,
                    matched.label.kind != identity::KeyLabel::Kind::everyone);
}

}  // namespace

LineWriter::LineWriter(net::Loop& loop, AccessLog& log)
    : loop_(loop),
      log_(log),
      flush_soon_(loop, [this] { flush(); }),
      id_prefix_(id_half(Digester()("")).view()) {}

std::string_view LineWriter::new_request_id(Arena& arena) {
  // Hashed, or a client could tell from two ids how many requests came between them.
  const std::string_view count(reinterpret_cast<const char*>(&++last_id_), sizeof(last_id_));
  return arena.join(id_prefix_, id_half(id_hasher_(count)).view());
}

void LineWriter::write(log::Format format, const RequestRecord& record, const http::Peer& peer,
                       const admission::RequestContext* context) {
  if (batch_.empty()) flush_soon_.set(Duration::zero());
  is_json_ = format == log::Format::json;
  const auto second = std::chrono::floor<std::chrono::seconds>(record.arrival.wall);
  if (second != second_) set_second(second);

  const bool is_forwarded = context != nullptr && context->match.caller.address != peer.address;
  const std::string forwarded = is_forwarded ? context->match.caller.address.to_string() : "";
  const std::string_view address = is_forwarded ? forwarded : peer.address_text;
  is_json_ ? add("{") : write_combined(record, address);

  add(is_json_ ? R"("start_time":")" : R"( start_time=")");
  add(iso_second_);
  add_microseconds(record.arrival.wall - second);
  add(R"(Z")");
  if (is_json_) write_request(record, address);
  add_text("request_id", record.request.id);
  add_text("host", record.request.host);
  add_text("outcome", admission::outcome_names[static_cast<std::size_t>(*record.outcome)]);
  if (context != nullptr) write_limits(*context);
  write_timings(record);
  write_headers(record.request.fields);
  add(is_json_ ? "}\n" : "\n");
  if (batch_.size() >= batch_size) flush();
}

void LineWriter::set_second(std::chrono::sys_seconds second) {
  second_ = second;
  iso_second_ = std::format("{:%Y-%m-%dT%H:%M:%S}", second);
  combined_second_ = std::format(" - - [{:%d/%b/%Y:%H:%M:%S} +0000] \"", second);
}

void LineWriter::write_combined(const RequestRecord& record, std::string_view address) {
  const LoggedRequest& request = record.request;
  add(address);
  add(combined_second_);
  add_escaped(or_dash(request.method));
  if (!request.method.empty()) {
    add(" ");
    add_escaped(request.target);
    add(" HTTP/");
    add(request.version);
  }
  add("\" ");
  add(Digits(status_of(record)).view());
  add(" ");
  add(Digits(record.body_bytes).view());
  add(" ");
  add_quoted(or_dash(request.referer));
  add(" ");
  add_quoted(or_dash(request.user_agent));
}

void LineWriter::write_request(const RequestRecord& record, std::string_view address) {
  const LoggedRequest& request = record.request;
  add_text("client_ip", address);
  add_text("method", request.method);
  add_text("request_uri", request.target);
  add_text("http_version", request.version);
  add_name("status");
  add(Digits(status_of(record)).view());
  add_name("bytes_sent");
  add(Digits(record.body_bytes).view());
  add_text("referer", request.referer);
  add_text("user_agent", request.user_agent);
}

void LineWriter::write_limits(const admission::RequestContext& context) {
  if (context.match.route != nullptr) add_text("route", context.match.route->name);
  if (context.match.caller.client != nullptr) add_text("client", context.match.caller.client->name);
  const std::span<const admission::MatchedLimit> limits = context.match.limits;
  const std::span<const limit::DecisionEntry> entries = context.decision.entries;
  if (limits.empty() || context.outcome == admission::Outcome::usage) return;
  std::size_t chosen = 0;
  for (std::size_t index = 1; index < limits.size(); ++index) {
    if (relevance(limits[index], entries[index]) > relevance(limits[chosen], entries[chosen])) {
      chosen = index;
    }
  }
  const limit::DecisionEntry& entry = entries[chosen];
  const admission::MatchedLimit& matched = limits[chosen];
  if (entry.result.lacked_room)
    add_text(entry.check.dry_run ? "would_refuse" : "limit", matched.limit->name);
  const std::string_view route =
      matched.route != nullptr ? matched.route->name : std::string_view();
  add_text("key", key_word(*matched.limit, matched.label, route, entry.result.key));
}

void LineWriter::write_timings(const RequestRecord& record) {
  add_seconds("request_time", loop_.now().steady - record.arrival.steady);
  if (!record.forwarded) return;
  add_seconds("wait_time", *record.forwarded - record.arrival.steady);
  if (record.answered) add_seconds("upstream_time", *record.answered - *record.forwarded);
  add_text("upstream", record.server);
}

// Named as nginx names them: X-API-Key is http_x_api_key. A token needs no escaping.
void LineWriter::write_headers(const http::Fields& fields) {
  for (const http::Field& field : fields) {
    name_ = "http_";
    for (const char character : field.name) name_ += character == '-' ? '_' : to_lower(character);
    add_text(name_, field.value);
  }
}

void LineWriter::add_quoted(std::string_view text) {
  add("\"");
  add_escaped(text);
  add("\"");
}

void LineWriter::add_escaped(std::string_view text) {
  text = text.substr(0, max_value_size);
  if (is_plain(text)) return add(text);
  if (is_json_) {
    const std::string quoted = boost::json::serialize(boost::json::string(as_valid_utf8(text)));
    return add(std::string_view(quoted).substr(1, quoted.size() - 2));
  }
  constexpr const char* digits = "0123456789ABCDEF";
  char* at = batch_.extend(4 * text.size());
  const char* const end = at + 4 * text.size();
  for (const char character : text) {
    if (is_plain(character)) {
      *at++ = character;
      continue;
    }
    const auto code = static_cast<unsigned char>(character);
    *at++ = '\\';
    *at++ = 'x';
    *at++ = digits[code / 16];
    *at++ = digits[code % 16];
  }
  batch_.shrink(end - at);
}

void LineWriter::add_name(std::string_view name) {
  is_json_ ? add(",\"") : add(" ");
  add(name);
  is_json_ ? add("\":") : add("=");
}

void LineWriter::add_text(std::string_view name, std::string_view text) {
  if (text.empty()) return;
  add_name(name);
  add_quoted(text);
}

void LineWriter::add_seconds(std::string_view name, Duration duration) {
  add_name(name);
  add(Digits(duration / std::chrono::seconds(1)).view());
  add_microseconds(duration % std::chrono::seconds(1));
}

// A point and six digits: the leading 1 keeps the zeros.
void LineWriter::add_microseconds(Duration fraction) {
  add(".");
  add(Digits(1'000'000 + fraction / std::chrono::microseconds(1)).view().substr(1));
}

void LineWriter::flush() {
  if (!batch_.empty()) log_.write(batch_.view());
  batch_.clear();
}

}  // namespace penstock::telemetry
