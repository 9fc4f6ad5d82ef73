#include <zlib.h>

#include <algorithm>
#include <array>
#include <random>

#include "base/humanize.hpp"
#include "base/unicode.hpp"
#include "logs/log_stream.hpp"
#include "logs/timestamp.hpp"
#include "support/catch.hpp"
#include "support/gateway.hpp"

namespace penstock::logs {
namespace {

LogSchema usual_columns() {
  return {.columns = {{"host"}, {"x-forwarded-for"}, {"x-api-key"}, {"user-agent"}, {"<x-cost"}}};
}

// "TIME ADDRESS STATUS MILLISECONDS METHOD|TARGET|HEADER|", or the number of the SkipReason.
std::string parsed(std::string_view line) {
  LogSchema schema = usual_columns();
  LogEntry entry;
  if (const auto reason = LineParser(schema).parse(line, entry)) {
    return std::to_string(static_cast<int>(*reason));
  }
  std::ranges::replace(entry.text, '\n', '|');
  return utc_text(entry.time, "%H:%M:%E3S ") + entry.address.to_string() + " " +
         std::to_string(entry.status) + " " +
         std::to_string(entry.duration / std::chrono::milliseconds(1)) + " " + entry.text;
}

std::string skipped_for(SkipReason reason) { return std::to_string(static_cast<int>(reason)); }

std::string stamped(std::string_view text) {
  const auto stamp = TimestampParser().parse(text);
  if (!stamp) return "none";
  return utc_text(stamp->time, "%Y-%m-%d %H:%M:%E*S") + (stamp->is_in_whole_seconds ? "~" : "");
}

std::string line_at(std::int64_t millisecond) {
  return R"({"ts":)" + std::to_string(1'800'000'000'000 + millisecond) +
         R"(,"method":"GET","uri":"/"})" + "\n";
}

std::vector<WallTime> times_in(LogStream& stream) {
  std::vector<WallTime> times;
  for (auto batch = stream.next_batch(); !batch.empty(); batch = stream.next_batch()) {
    for (const LogEntry* entry : batch) times.push_back(entry->time);
  }
  return times;
}

std::vector<std::string> lines_of(const std::string& path) {
  LineReader reader(path);
  std::vector<std::string> lines;
  while (const auto line = reader.next()) lines.emplace_back(*line);
  return lines;
}

TEST_CASE("Timestamps are read as servers write them") {
  CHECK(stamped("02/Jan/2027:15:04:05 +0130") == "2027-01-02 13:34:05~");
  CHECK(stamped("02/Jan/2027:23:04:05.25 -0200") == "2027-01-03 01:04:05.25");
  CHECK(stamped("2027-01-02T15:04:05+01:00") == "2027-01-02 14:04:05~");
  CHECK(stamped("2027-01-02T15:04:05.123456789Z") == "2027-01-02 15:04:05.123456789");
  CHECK(stamped("2027-01-02 15:04:05,5") == "2027-01-02 15:04:05.5");
  CHECK(stamped("1798902245") == "2027-01-02 15:04:05~");
  CHECK(stamped("1798902245.000") == "2027-01-02 15:04:05");
  CHECK(stamped("1.7989022455e+09") == "2027-01-02 15:04:05.5");
  CHECK(stamped("1798902245123.5") == "2027-01-02 15:04:05.1235");
  CHECK(stamped("1798902245123456789") == "2027-01-02 15:04:05.123456789");
  for (const char* bad : {"", "12", "-1798902245", "1798902245x", "30/Feb/2027:15:04:05 +0000",
                          "01/02/2027:15:04:05", "2027-01-02T15:04:61Z", "9999-01-02T15:04:05Z",
                          "2027-01-02T15:04", "2027-01-02T15:04:05 CET"}) {
    CHECK(stamped(bad) == "none");
  }
}

TEST_CASE("The common format and its extensions are read") {
  const std::string time = " [02/Jan/2027:15:04:05 +0000] ";
  CHECK(parsed("192.0.2.1 - -" + time + R"("GET /a?b=c HTTP/1.1" 404 12)") ==
        "15:04:05.000 192.0.2.1 404 0 GET|/a?b=c|");
  CHECK(parsed("2001:db8::1 - a [b] c" + time + R"("PUT /\x41 HTTP/2.0" 200 - "-" "x \"y\x22")") ==
        R"(15:04:05.000 2001:db8::1 200 0 PUT|/A|user-agent:x "y"|)");
  CHECK(parsed("10.0.0.1 - -" + time + R"("GET / HTTP/1.1" 200 1 "-" "" "192.0.2.7, 10.0.0.2")") ==
        "15:04:05.000 10.0.0.1 200 0 GET|/|x-forwarded-for:192.0.2.7, 10.0.0.2|");
  CHECK(parsed(R"(shop.test:443 192.0.2.1 - "")" + time + R"("GET http://a/b HTTP/1.1" 200 1)") ==
        "15:04:05.000 192.0.2.1 200 0 GET|/b|host:shop.test:443|");
  CHECK(parsed("unix: - -" + time + R"("OPTIONS * HTTP/1.0" 200 1)") ==
        "15:04:05.000 127.0.0.1 200 0 OPTIONS|*|");

  CHECK(parsed("192.0.2.1 - -" + time + R"("\x16\x03\x01" 400 0)") ==
        skipped_for(SkipReason::no_request));
  CHECK(parsed("192.0.2.1 - -" + time + R"("-" 408 0)") == skipped_for(SkipReason::no_request));
  CHECK(parsed("192.0.2.1 - -" + time + R"("GET /cut)") == skipped_for(SkipReason::unknown_format));
  CHECK(parsed("a.test - -" + time + R"("GET / HTTP/1.1" 200 1)") ==
        skipped_for(SkipReason::bad_address));
  CHECK(parsed(R"(192.0.2.1 - - [noon] "GET / HTTP/1.1" 200 1)") ==
        skipped_for(SkipReason::no_time));
}

TEST_CASE("JSON lines are read by each server's names") {
  SECTION("nginx, which stamps a request's end") {
    CHECK(parsed(R"({"time_local":"02/Jan/2027:15:04:05 +0000","msec":"1798902245.750",)"
                 R"("remote_addr":"192.0.2.1","request":"POST /a?b HTTP/1.1","uri":"/rewritten",)"
                 R"("status":"201","request_time":"0.500","http_x_api_key":"k\u0031",)"
                 R"("http_user_agent":"","sent_http_x_cost":"7"})") ==
          "15:04:05.250 192.0.2.1 201 500 POST|/a?b|x-api-key:k1|<x-cost:7|");
    CHECK(parsed(R"({"@timestamp":"2027-01-02T15:04:05+00:00","client_ip":"192.0.2.1",)"
                 R"("method":"GET","uri":"/a","args":"b=c","duration":30})") ==
          "15:04:05.000 192.0.2.1 200 0 GET|/a?b=c|");
  }
  SECTION("Caddy") {
    CHECK(parsed(R"({"ts":1798902245.5,"request":{"remote_ip":"192.0.2.1","client_ip":"192.0.2.1",)"
                 R"("method":"GET","host":"a.test","uri":"/a","headers":{"X-Api-Key":["k"],)"
                 R"("User-Agent":["REDACTED"]},"tls":{"server_name":"b.test"}},"duration":0.25,)"
                 R"("status":200,"resp_headers":{"X-Cost":["3"]}})") ==
          "15:04:05.250 192.0.2.1 200 250 GET|/a|x-api-key:k|<x-cost:3|host:a.test|");
  }
  SECTION("Traefik") {
    CHECK(
        parsed(R"({"ClientAddr":"[fd00::1]:4711","ClientHost":"192.0.2.9","DownstreamStatus":401,)"
               R"("Duration":2000000,"RequestHost":"a.test","RequestMethod":"GET",)"
               R"("RequestPath":"/a","StartUTC":"2027-01-02T15:04:05.1Z","request_X-Api-Key":"k",)"
               R"("time":"2027-01-02T15:04:06Z"})") ==
        "15:04:05.100 fd00::1 401 2 GET|/a|x-api-key:k|host:a.test|x-forwarded-for:192.0.2.9|");
  }
  SECTION("Envoy") {
    CHECK(parsed(R"({":authority":"a.test","start_time":"2027-01-02T15:04:05.100Z","duration":40,)"
                 R"("downstream_remote_address":"10.0.0.1:4711","x-forwarded-for":"192.0.2.9",)"
                 R"("method":"GET","path":"/a","response_code":503,"user_agent":null})") ==
          "15:04:05.100 10.0.0.1 503 40 GET|/a|x-forwarded-for:192.0.2.9|host:a.test|");
  }
  SECTION("a value cannot forge another") {
    CHECK(parsed(R"({"ts":1798902245,"method":"GET","uri":"/\nx-api-key:k"})") ==
          "15:04:05.000 :: 200 0 GET|/|");
  }
  CHECK(parsed(R"({"ts":1798902245,"msg":"serving"})") == skipped_for(SkipReason::no_request));
  CHECK(parsed(R"({"ts":1798902245,"uri":"\x22"})") == skipped_for(SkipReason::bad_json));
  CHECK(parsed(R"({"ts":1798902245}{"ts":1798902246})") == skipped_for(SkipReason::bad_json));
}

TEST_CASE("A damaged line leaves no trace on the next") {
  const std::string good = GENERATE(
      R"(a:1 192.0.2.1 - - [02/Jan/2027:15:04:05 +0000] "GET /\x41 HTTP/1.1" 200 1 "-" "a\"b" "::1")",
      R"({"ts":1798902245.5,"request":{"method":"GET","uri":"/\u0041","headers":{"X-Api-Key":["k"]}}})");
  LogSchema schema = usual_columns();
  LineParser parser(schema);
  LogEntry expected;
  REQUIRE(!parser.parse(good, expected));
  std::mt19937 random(1);
  for (int round = 0; round < 2000; ++round) {
    std::string damaged = good.substr(0, round % 2 == 0 ? good.size() : 1 + random() % good.size());
    damaged[random() % damaged.size()] = good[random() % good.size()];
    LogEntry entry;
    parser.parse(damaged, entry);
    REQUIRE(!parser.parse(good, entry));
    REQUIRE((entry.text == expected.text && entry.time == expected.time));
  }
}

TEST_CASE("Lines end at LF, CRLF or CR, wherever a read ends") {
  const std::string ending = GENERATE("\n", "\r\n", "\r");
  std::vector<std::string> lines{std::string(65'535, 'a'), "", "b"};
  std::mt19937 random(2);
  while (lines.size() < 3000) lines.emplace_back(1 + random() % 200, 'c');
  std::string content;
  for (const std::string& line : lines) content += line + ending;

  const testing::Scratch scratch;
  CHECK((lines_of(scratch.write("log", content)) == lines));
  content.resize(content.size() - ending.size());
  CHECK((lines_of(scratch.write("log", content)) == lines));
}

TEST_CASE("An overlong line is counted once, and the next is read") {
  const testing::Scratch scratch;
  const std::size_t size = LineReader::max_line_size + GENERATE(0, 2'500'000);
  LogStream stream({scratch.write("log", std::string(size, 'x') + "\n" + line_at(0))}, {});
  CHECK(stream.next_batch().front()->location.line == 2);
  CHECK(stream.skipped().size() == 1);
  CHECK(stream.skipped().at(SkipReason::too_long).count == 1);
}

TEST_CASE("A gzip file is read, and one that is cut short is an error") {
  const testing::Scratch scratch;
  const std::string path = scratch.path() + "/log.gz";
  gzFile file = gzopen(path.c_str(), "w");
  gzputs(file, "one\ntwo\n");
  gzclose(file);
  CHECK(lines_of(path) == std::vector<std::string>{"one", "two"});
  const std::string whole = scratch.read("log.gz");
  CHECK_THROWS_AS(lines_of(scratch.write("cut.gz", whole.substr(0, whole.size() - 6))), BadInput);
}

TEST_CASE("Files are merged by time, and stray lines are put in their place") {
  constexpr int count = 2 * LogStream::batch_lines + 3000;
  std::vector<int> order(count);
  std::mt19937 random(3);
  for (int index = 0; index < count; ++index) {
    order[index] = index;
    if (index % 100 == 99) std::swap(order[index], order[index - random() % 99]);
  }
  std::array<std::string, 3> files;
  for (const int index : order) files[index > count / 2 ? 0 : 1 + index % 2] += line_at(index);
  // The first request of all is logged long after it is too late.
  files[0] += line_at(-1);

  const testing::Scratch scratch;
  LogStream stream(
      {scratch.write("new", files[0]), scratch.write("a", files[1]), scratch.write("b", files[2])},
      {});
  const std::vector<WallTime> times = times_in(stream);
  CHECK(times.size() == count);
  const auto is_gap = [](WallTime one, WallTime next) {
    return next - one != std::chrono::milliseconds(1);
  };
  CHECK((std::ranges::adjacent_find(times, is_gap) == times.end()));
  CHECK(stream.skipped().at(SkipReason::out_of_order).count == 1);
}

TEST_CASE("Requests that share a whole second are spread over it") {
  const std::string line = "::1 - - [02/Jan/2027:15:04:05 +0000] \"GET / HTTP/1.1\" 200 1\n";
  const testing::Scratch scratch;
  LogStream stream({scratch.write("log", "\xef\xbb\xbf" + line + line + "\n" + line + line)}, {});
  const std::vector<WallTime> times = times_in(stream);
  REQUIRE(times.size() == 4);
  CHECK(utc_text(times[0], "%E3S") == "05.000");
  CHECK(utc_text(times[3], "%E3S") == "05.750");
  CHECK(stream.is_in_whole_seconds());
  CHECK(stream.lines() == 4);
}

TEST_CASE("Other people's text cannot steer a terminal") {
  CHECK(printable("caf\xc3\xa9 \x1b[2J\xc2\x9b\xff\xe2\x82") ==
        "caf\xc3\xa9 \\x1b[2J\\xc2\\x9b\\xff\\xe2\\x82");
}

}  // namespace
}  // namespace penstock::logs
