#include "h1/head_reader.hpp"

#include <functional>
#include <unordered_set>

#include "base/text.hpp"
#include "h1/beast_parser.hpp"

namespace penstock::h1 {
namespace {

using http::FieldId;
using http::ParseError;

auto invalid(std::string_view detail) { return std::unexpected(ParseError{400, detail}); }

ParseError describe(const boost::beast::error_code& error) {
  using Code = boost::beast::http::error;
  if (error == Code::bad_version) return {400, "the first line is not HTTP/1.0 or HTTP/1.1"};
  if (error == Code::bad_field) return {400, "a field's name is not valid"};
  if (error == Code::bad_value) return {400, "a field's value is not valid"};
  if (error == Code::header_limit) return http::head_too_large;
  if (error == Code::bad_content_length || error == Code::multiple_content_length)
    return {400, "Content-Length is not valid"};
  if (error == Code::bad_transfer_encoding) return {400, "the body's length is given twice"};
  return {400, "the head is not valid HTTP"};
}

// Separates the end-to-end fields of a head from the hop-by-hop ones.
template <class Head, bool is_request = std::same_as<Head, http::RequestHead>>
class HeadParser final : public BeastParser<is_request> {
 public:
  explicit HeadParser(Head& head) : head_(head) {}

  // `text` lies in the head's arena. Unless inlined, Beast stores its position after every byte.
  [[gnu::flatten]] ParseResult<ConnectionInfo> parse(std::string_view text) {
    text_ = text;
    boost::beast::error_code error;
    this->feed(text, error);
    if (error) return std::unexpected(describe(error));
    if (field_count_ > http::max_field_count) return std::unexpected(http::head_too_large);
    if (const auto length = this->content_length()) head_.content_length = *length;
    info_.keep_alive = this->keep_alive();
    if (!this->upgrade()) head_.upgrade = {};
    drop_fields_named_by_connection();
    if (!has_transfer_encoding_) return info_;
    // Beast takes some of these for messages with no body, and the body for the next message.
    if (head_.content_length) return invalid("the body's length is given twice");
    if (info_.is_http10) return invalid("HTTP/1.0 has no Transfer-Encoding");
    if (!only_chunked_) return invalid("the only Transfer-Encoding supported is chunked");
    info_.framing = Framing::chunked;
    return info_;
  }

 private:
  using typename BeastParser<is_request>::ErrorCode;
  using typename BeastParser<is_request>::Text;

  void on_request_impl(boost::beast::http::verb, Text method, Text target, int version,
                       ErrorCode&) override {
    info_.is_http10 = version == 10;
    if constexpr (is_request) {
      head_.method = method;
      head_.target = target;
      head_.version = version == 10 ? "1.0" : "1.1";
    }
  }

  void on_response_impl(int status, Text reason, int version, ErrorCode&) override {
    info_.is_http10 = version == 10;
    if constexpr (!is_request) {
      head_.status = status;
      head_.reason = reason;
    }
  }

  void on_field(std::string_view name, std::string_view value) override {
    if (++field_count_ > http::max_field_count) return;
    if (!lies_in_text(value)) value = head_.arena.copy(value);
    const FieldId id = http::identify(name);
    switch (id) {
      case FieldId::content_length: return;
      case FieldId::hop_by_hop: return read_keep_alive(name, value);
      case FieldId::connection: return note_connection_options(value);
      case FieldId::upgrade: head_.upgrade = value; return;
      case FieldId::te:
        if constexpr (is_request) head_.accepts_trailers |= http::list_contains(value, "trailers");
        return;
      case FieldId::transfer_encoding:
        only_chunked_ = !has_transfer_encoding_ && equals_ignoring_case(value, "chunked");
        has_transfer_encoding_ = true;
        return;
      default: head_.fields.add({name, value, id});
    }
  }

  bool lies_in_text(std::string_view value) const {
    return std::less_equal{}(text_.data(), value.data()) &&
           std::less{}(value.data(), text_.data() + text_.size());
  }

  void read_keep_alive(std::string_view name, std::string_view value) {
    if (is_request || !equals_ignoring_case(name, "keep-alive")) return;
    while (!value.empty()) {
      std::string_view parameter = trim(take_until(value, ','));
      if (!equals_ignoring_case(take_until(parameter, '='), "timeout")) continue;
      if (const auto seconds = parse_number<std::uint16_t>(parameter)) {
        info_.idle_timeout = std::chrono::seconds(*seconds);
      }
    }
  }

  void note_connection_options(std::string_view options) {
    while (!options.empty()) {
      const std::string_view option = trim(take_until(options, ','));
      if (equals_ignoring_case(option, "keep-alive") || equals_ignoring_case(option, "close"))
        continue;
      if (!named_by_connection_) named_by_connection_.emplace();
      named_by_connection_->insert(to_lower(option));
    }
  }

  // Host stays whatever Connection says: without it the request would be another one.
  void drop_fields_named_by_connection() {
    if (!named_by_connection_) return;
    head_.fields.remove_if([&](const http::Field& field) {
      return field.id != FieldId::host && named_by_connection_->contains(to_lower(field.name));
    });
  }

  Head& head_;
  ConnectionInfo info_;
  std::string_view text_;
  std::size_t field_count_ = 0;
  std::optional<std::unordered_set<std::string>> named_by_connection_;
  bool has_transfer_encoding_ = false;
  bool only_chunked_ = false;
};

// `GET http://host/path` is treated as `GET /path` with that Host. It chooses a route like any
// other request, and never the address to connect to.
// Boost.URL would refuse targets that are accepted here, such as those with `|` or a stray `%`.
void reduce_absolute_target(http::RequestHead& head) {
  if (head.target.starts_with('/')) return;
  const bool is_absolute = starts_with_ignoring_case(head.target, "http://") ||
                           starts_with_ignoring_case(head.target, "https://");
  if (!is_absolute) return;
  const std::string_view rest = head.target.substr(head.target.find('/') + 2);
  const std::string_view authority = rest.substr(0, rest.find_first_of("/?"));
  const std::string_view target = rest.substr(authority.size());
  head.target = target.starts_with('/') ? target : head.arena.join("/", target);
  // A missing or repeated Host is left for the check that refuses it.
  const auto hosts = std::ranges::count(head.fields, FieldId::host, &http::Field::id);
  if (hosts == 1 || (hosts == 0 && head.version == "1.0")) head.fields.set("Host", authority);
}

// Real servers send "HTTP/1.1 200" with no space after the code, which Beast rejects.
std::string_view copy_response_head(std::string_view text, Arena& arena) {
  constexpr std::size_t code_end = std::string_view("HTTP/1.1 200").size();
  if (text.size() <= code_end || text[code_end] != '\r') return arena.copy(text);
  return arena.join(text.substr(0, code_end), " ", text.substr(code_end));
}

}  // namespace

ParseResult<std::size_t> HeadFinder::find(std::string_view bytes) {
  const std::string_view allowed = bytes.substr(0, http::max_head_size);
  const std::size_t start = std::exchange(scanned_, 0);
  for (std::size_t at = allowed.find('\n', start); at != npos; at = allowed.find('\n', at + 1)) {
    if (at == 0 || allowed[at - 1] != '\r') return invalid("a line does not end in CRLF");
    if (at >= 2 && allowed[at - 2] == '\n') return at + 1;
  }
  // Not worth waiting for: a TLS handshake on a port without TLS, for example.
  if (!http::is_token(allowed.substr(0, 1))) return invalid("this is not HTTP");
  if (allowed.size() < http::max_head_size) {
    scanned_ = static_cast<std::uint32_t>(allowed.size());
    return 0;
  }
  if (allowed.contains('\n')) return std::unexpected(http::head_too_large);
  return std::unexpected(ParseError{414, "the first line is over 64 KiB"});
}

ParseResult<ConnectionInfo> parse_request(std::string_view text, http::RequestHead& head) {
  auto info = HeadParser(head).parse(head.arena.copy(text));
  if (!info) return info;
  head.has_body = info->framing == Framing::chunked || head.content_length.value_or(0) > 0;
  // Any other protocol, h2c above all, would carry requests past the limits.
  const bool to_websocket =
      !head.has_body && head.method == "GET" && http::list_contains(head.upgrade, "websocket");
  head.upgrade = to_websocket ? "websocket" : "";
  if (info->is_http10) head.fields.remove(FieldId::expect);
  reduce_absolute_target(head);
  if (const auto error = http::check_request(head)) return std::unexpected(*error);
  return info;
}

ParseResult<ConnectionInfo> parse_response(std::string_view text, bool answers_head_request,
                                           http::ResponseHead& head) {
  HeadParser parser(head);
  parser.skip(answers_head_request);
  auto info = parser.parse(copy_response_head(text, head.arena));
  if (!info) return info;
  if (head.status < 100) return invalid("the status is not valid");
  head.has_body = !parser.is_done();
  head.drop_forbidden_length();
  if (!head.has_body) {
    info->framing = Framing::length;
  } else if (parser.need_eof()) {
    info->framing = Framing::until_close;
  }
  return info;
}

}  // namespace penstock::h1
