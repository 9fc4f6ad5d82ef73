#include "logs/line_parser.hpp"

#include "base/text.hpp"
#include "http/fields.hpp"

namespace penstock::logs {
namespace {

std::optional<IpAddress> parse_peer(std::string_view text) {
  if (text.empty()) return IpAddress();
  // What nginx calls a peer on a Unix socket, which is on the same machine.
  return IpAddress::parse_ignoring_port(text == "unix:" ? "127.0.0.1" : text);
}

void add_line(std::string& text, std::string_view line) {
  text.append(line.substr(0, line.find('\n'))).push_back('\n');
}

}  // namespace

std::optional<SkipReason> LineParser::parse(std::string_view line, LogEntry& entry) {
  fields_.clear();
  const auto reason =
      line.starts_with('{') ? json_.split(line, fields_) : text_.split(line, fields_);
  if (reason) return reason;
  if (!read_time(entry)) return SkipReason::no_time;
  if (!read_request()) return SkipReason::no_request;
  const auto address = parse_peer(fields_.address);
  if (!address) return SkipReason::bad_address;
  entry.address = *address;
  schema_.has_address |= !fields_.address.empty();

  const auto status = parse_number<unsigned>(fields_.status);
  schema_.has_status |= status.has_value();
  entry.status = status.value_or(200);
  write_text(entry);
  return std::nullopt;
}

bool LineParser::read_time(LogEntry& entry) {
  const auto stamp = timestamps_.parse(fields_.time);
  if (!stamp) return false;
  entry.time = stamp->time;
  entry.is_in_whole_seconds = stamp->is_in_whole_seconds;
  entry.duration = fields_.duration.value_or(Duration());
  schema_.has_duration |= fields_.duration.has_value();
  if (fields_.time_is_end) {
    entry.time -= entry.is_in_whole_seconds
                      ? std::chrono::round<std::chrono::seconds>(entry.duration)
                      : entry.duration;
  }
  return true;
}

bool LineParser::read_request() {
  std::string_view rest = fields_.request_line;
  const std::string_view method = take_until(rest, ' ');
  if (fields_.method.empty()) fields_.method = method;
  if (fields_.target.empty()) fields_.target = take_until(rest, ' ');
  if (!http::is_token(fields_.method)) return false;

  std::string_view& target = fields_.target;
  if (target.starts_with('/')) return true;
  if (!starts_with_ignoring_case(target, "http://") &&
      !starts_with_ignoring_case(target, "https://")) {
    return target == "*" && fields_.method == "OPTIONS";
  }
  // Not Boost.URL, which refuses targets that servers accept and log, such as "/a|b" and "/100%".
  const std::size_t path = target.find('/', target.find("//") + 2);
  target = path == npos ? "/" : target.substr(path);
  return true;
}

void LineParser::write_text(LogEntry& entry) {
  std::string& text = entry.text;
  text.clear();
  add_line(text, fields_.method);
  add_line(text, fields_.target);
  const bool target_has_query = fields_.target.contains('?');
  schema_.has_query |= target_has_query || fields_.query;
  if (std::string_view query = fields_.query.value_or(""); !target_has_query && !query.empty()) {
    text.back() = '?';
    add_line(text, query.substr(query.starts_with('?') ? 1 : 0));
  }
  for (const auto& [column, value] : fields_.headers) {
    column->is_logged = true;
    if (value.empty() || value == "-") continue;
    text.append(column->name).push_back(':');
    add_line(text, value);
  }
}

}  // namespace penstock::logs
