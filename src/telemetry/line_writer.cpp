#include "telemetry/line_writer.hpp"

#include <algorithm>
#include <boost/json/serialize.hpp>
#include <boost/json/string.hpp>
#include <format>

#include "base/unicode.hpp"

namespace penstock::telemetry {
namespace {

constexpr std::size_t batch_size = 30 * 1024;
// A longer value is cut, so that a caller cannot fill the log with a few requests.
constexpr std::size_t longest_value = 4096;
// What nginx, and so the tools that read its logs, call a request that the client gave up.
constexpr unsigned client_left = 499;

// With the top bit set, so that it always has 16 digits.
Digits id_half(const Digest& digest) { return Digits(digest.high | 1ULL << 63, 16); }

bool is_plain(char letter) {
  return (letter >= ' ') & (letter <= '~') & (letter != '"') & (letter != '\\');
}

// With no early exit, the compiler can test many letters at once.
bool is_plain(std::string_view text) {
  unsigned char is_odd = 0;
  for (const char letter : text) is_odd |= static_cast<unsigned char>(!is_plain(letter));
  return is_odd == 0;
}

std::string_view or_dash(std::string_view text) { return text.empty() ? "-" : text; }

unsigned status_of(const Passage& passage) {
  return passage.status != 0 ? passage.status : client_left;
}

// The greatest is the limit that the line is about: the one that refused for longest, or would
// have, or else one that tells callers apart.
auto relevance(const policy::Charge& charge, const limit::Claim& claim) {
  return std::tuple(claim.refuses(), claim.lacked_room, claim.wait,
                    charge.holder.kind != policy::Holder::Kind::everyone);
}

}  // namespace

LineWriter::LineWriter(net::Loop& loop, AccessLog& log)
    : loop_(loop),
      log_(log),
      flush_soon_(loop, [this] { flush(); }),
      id_prefix_(id_half(Digester()("")).view()) {}

std::string_view LineWriter::new_request_id(Arena& arena) {
  // Scattered, or a client could read from two ids how many requests came between them.
  const std::string_view count(reinterpret_cast<const char*>(&++last_id_), sizeof(last_id_));
  return arena.join(id_prefix_, id_half(scatter_(count)).view());
}

void LineWriter::write(log::Format format, const Passage& passage, const http::Peer& peer,
                       const policy::Admission* admission) {
  if (batch_.empty()) flush_soon_.set(Duration::zero());
  is_json_ = format == log::Format::json;
  const auto second = std::chrono::floor<std::chrono::seconds>(passage.arrival.wall);
  if (second != second_) set_second(second);

  const bool is_forwarded = admission != nullptr && admission->caller_address() != peer.address;
  const std::string forwarded = is_forwarded ? admission->caller_address().to_string() : "";
  const std::string_view address = is_forwarded ? forwarded : peer.address_text;
  is_json_ ? add("{") : write_combined(passage, address);

  add(is_json_ ? R"("start_time":")" : R"( start_time=")");
  add(iso_second_);
  add_microseconds(passage.arrival.wall - second);
  add(R"(Z")");
  if (is_json_) write_request(passage, address);
  add_text("request_id", passage.request.id);
  add_text("host", passage.request.host);
  add_text("outcome", fate_names[static_cast<std::size_t>(*passage.fate)]);
  if (admission != nullptr) write_limits(*admission);
  write_timings(passage);
  write_headers(passage.request.fields);
  add(is_json_ ? "}\n" : "\n");
  if (batch_.size() >= batch_size) flush();
}

void LineWriter::set_second(std::chrono::sys_seconds second) {
  second_ = second;
  iso_second_ = std::format("{:%Y-%m-%dT%H:%M:%S}", second);
  combined_second_ = std::format(" - - [{:%d/%b/%Y:%H:%M:%S} +0000] \"", second);
}

void LineWriter::write_combined(const Passage& passage, std::string_view address) {
  const LoggedRequest& request = passage.request;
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
  add(Digits(status_of(passage)).view());
  add(" ");
  add(Digits(passage.body_bytes).view());
  add(" ");
  add_quoted(or_dash(request.referer));
  add(" ");
  add_quoted(or_dash(request.user_agent));
}

void LineWriter::write_request(const Passage& passage, std::string_view address) {
  const LoggedRequest& request = passage.request;
  add_text("client_ip", address);
  add_text("method", request.method);
  add_text("request_uri", request.target);
  add_text("http_version", request.version);
  add_name("status");
  add(Digits(status_of(passage)).view());
  add_name("bytes_sent");
  add(Digits(passage.body_bytes).view());
  add_text("referer", request.referer);
  add_text("user_agent", request.user_agent);
}

void LineWriter::write_limits(const policy::Admission& admission) {
  if (admission.route() != nullptr) add_text("route", admission.route()->name);
  if (admission.client() != nullptr) add_text("client", admission.client()->name);
  const std::span<const policy::Charge> charges = admission.charges();
  const std::span<const limit::Claim> claims = admission.claims();
  if (charges.empty() || admission.outcome() == policy::Outcome::usage) return;
  std::size_t chosen = 0;
  for (std::size_t index = 1; index < charges.size(); ++index) {
    if (relevance(charges[index], claims[index]) > relevance(charges[chosen], claims[chosen])) {
      chosen = index;
    }
  }
  const limit::Claim& claim = claims[chosen];
  const policy::Charge& charge = charges[chosen];
  if (claim.lacked_room) add_text(claim.dry_run ? "would_refuse" : "limit", charge.limit->name);
  const std::string_view route = charge.route != nullptr ? charge.route->name : std::string_view();
  add_text("key", key_word(*charge.limit, charge.holder, route, claim.key));
}

void LineWriter::write_timings(const Passage& passage) {
  add_seconds("request_time", loop_.now().steady - passage.arrival.steady);
  if (!passage.forwarded) return;
  add_seconds("wait_time", *passage.forwarded - passage.arrival.steady);
  if (passage.answered) add_seconds("upstream_time", *passage.answered - *passage.forwarded);
  add_text("upstream", passage.server);
}

// Named as nginx names them: X-API-Key is http_x_api_key. A token needs no escaping.
void LineWriter::write_headers(const http::Fields& fields) {
  for (const http::Field& field : fields) {
    name_ = "http_";
    for (const char letter : field.name) name_ += letter == '-' ? '_' : to_lower(letter);
    add_text(name_, field.value);
  }
}

void LineWriter::add_quoted(std::string_view text) {
  add("\"");
  add_escaped(text);
  add("\"");
}

void LineWriter::add_escaped(std::string_view text) {
  text = text.substr(0, longest_value);
  if (is_plain(text)) return add(text);
  if (is_json_) {
    const std::string quoted = boost::json::serialize(boost::json::string(as_valid_utf8(text)));
    return add(std::string_view(quoted).substr(1, quoted.size() - 2));
  }
  constexpr const char* digits = "0123456789ABCDEF";
  char* at = batch_.extend(4 * text.size());
  const char* const end = at + 4 * text.size();
  for (const char letter : text) {
    if (is_plain(letter)) {
      *at++ = letter;
      continue;
    }
    const auto code = static_cast<unsigned char>(letter);
    *at++ = '\\';
    *at++ = 'x';
    *at++ = digits[code / 16];
    *at++ = digits[code % 16];
  }
  batch_.retract(end - at);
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
