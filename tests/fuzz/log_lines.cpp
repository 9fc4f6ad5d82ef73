#include <format>

#include "base/text.hpp"
#include "fuzz/target.hpp"
#include "http/fields.hpp"
#include "logs/line_parser.hpp"

namespace penstock::fuzz {
namespace {

struct Log {
  std::string read(std::string_view line) {
    logs::LogEntry entry;
    if (const auto reason = parser.parse(line, entry)) {
      return std::format("flaw {}", static_cast<int>(*reason));
    }
    std::string_view text = entry.text;
    require(text.ends_with('\n') && http::is_token(take_until(text, '\n')) &&
                (text.starts_with('/') || text.starts_with('*')),
            "an entry has a method and a target");
    require(entry.duration >= Duration() && entry.time > WallTime(), "its times are plausible");
    return std::format("{} {} {} {} {}", entry.time.time_since_epoch().count(),
                       entry.duration.count(), entry.address.to_string(), entry.status, entry.text);
  }

  logs::LogSchema schema{{{"host"}, {"user-agent"}, {"x-forwarded-for"}, {"k"}, {"<cost"}}};
  logs::LineParser parser{schema};
};

void check_log(std::string_view input) {
  Log whole;
  while (!input.empty()) {
    const std::string_view line = take_until(input, '\n');
    require_same(whole.read(line), Log().read(line), "a line is read the same after any others");
  }
}

const Target log_lines(
    "log_lines", check_log,
    {R"(192.0.2.1 - bo [02/Jan/2027:15:04:05 +0100] "GET /a?b HTTP/1.1" 200 5 "-" "c\x22\"" "::1"
a.example:80 2001:db8::1 - - [02/Jan/2027:15:04:06 +0100] "OPTIONS * HTTP/1.0" 404 -)",
     R"({"ts":1798900000.25,"duration":0.5,"status":200,"resp_headers":{"Cost":["2"]},"request":)"
     R"({"remote_ip":"::1","client_ip":"10.0.0.1","method":"GET","host":"a","uri":"/\u00e9",)"
     R"("headers":{"K":["k"]}}})",
     R"({"time":"2027-01-02T15:04:05.5Z","request":"PUT http://a/b HTTP/2","http_k":"k"}
{"msec":"1.7989e9","remote_addr":"[::1]:1","method":"GET","path":"/a","args":"b","request_time":"1"})"});

}  // namespace
}  // namespace penstock::fuzz
