
#include <format>
#include <functional>
#include <random>
#include <string>

#include "h1/body_reader.hpp"
#include "h1/head_reader.hpp"
#include "support/catch.hpp"

namespace penstock::h1 {
namespace {

std::string describe(const http::Fields& fields) {
  std::string text;
  for (const http::Field& field : fields) text += std::format("{}={};", field.name, field.value);
  return text;
}

struct Request {
  explicit Request(const std::string& text) {
    const auto result = parse_request(text, head);
    info = result.value_or(ConnectionInfo{});
    status = result ? 0 : result.error().status;
  }

  http::RequestHead head;
  ConnectionInfo info;
  unsigned status = 0;
};

struct Decoded {
  std::string data;
  std::string trailers;
  std::string rest;
  bool done = false;
  bool failed = false;
};

// Feeds the wire as a connection does: in pieces, with what was not used offered again.
Decoded decode_chunks(const std::string& wire, const std::function<std::size_t()>& piece_size) {
  BodyReader reader;
  reader.start(Framing::chunked, 0);
  Decoded result;
  for (std::size_t at = 0; at < wire.size() && !result.failed;) {
    const std::size_t size = piece_size();
    result.rest += wire.substr(at, size);
    at += size;
    while (!result.rest.empty() && !reader.is_done() && !result.failed) {
      const BodyReader::Piece piece = reader.read(result.rest);
      result.failed = piece.error.has_value();
      result.data += piece.data;
      result.rest.erase(0, piece.used);
      if (piece.used == 0) break;
    }
  }
  result.done = reader.is_done() && !result.failed;
  if (result.done) result.trailers = describe(reader.trailers());
  return result;
}

}  // namespace

TEST_CASE("a head's end is found however it is split") {
  const std::string head = "GET / HTTP/1.1\r\nHost: a\r\n\r\n";
  HeadFinder finder;
  for (std::size_t size = 1; size < head.size(); ++size) {
    REQUIRE(finder.find(std::string_view(head).substr(0, size)).value() == 0);
  }
  CHECK(finder.find(head + "GET /next").value() == head.size());
}

TEST_CASE("a head may fill its bound but not pass it") {
  const auto head_of = [](std::size_t size) {
    const std::string start = "GET / HTTP/1.1\r\nX: ";
    return start + std::string(size - start.size() - 4, 'x') + "\r\n\r\n";
  };
  CHECK(HeadFinder().find(head_of(http::max_head_size)).value() == http::max_head_size);
  CHECK(HeadFinder().find(head_of(http::max_head_size + 1)).error().status == 431);
  CHECK(HeadFinder().find("GET /" + std::string(http::max_head_size, 'x')).error().status == 414);
}

TEST_CASE("fields that concern one hop are taken out of a head") {
  const Request request(
      "POST /a HTTP/1.1\r\nX-Secret: 1\r\nHost: h\r\nConnection: close, x-secret, Host\r\n"
      "Keep-Alive: 5\r\nA: 1\r\nTE: gzip, trailers\r\nA: two\r\n\tlines\r\nContent-Length: "
      "3\r\n\r\n");
  REQUIRE(request.status == 0);
  CHECK(describe(request.head.fields) == "Host=h;A=1;A=two lines;");
  CHECK(request.head.content_length == 3);
  CHECK(request.head.accepts_trailers);
  CHECK_FALSE(request.info.keep_alive);
}

TEST_CASE("a request whose framing two parsers could read differently is refused") {
  const char* const fields = GENERATE(
      "Transfer-Encoding: gzip", "Transfer-Encoding: chunked, gzip",
      "Transfer-Encoding: gzip, chunked",
      "Transfer-Encoding:", "Transfer-Encoding: identity\r\nTransfer-Encoding: chunked",
      "Transfer-Encoding: chunked\r\nContent-Length: 1",
      "Transfer-Encoding: x\r\nContent-Length: 1", "Content-Length: 1\r\nContent-Length: 2",
      "Content-Length: +1", "Content-Length : 1", "Content-Length: 99999999999999999999");
  CAPTURE(fields);
  CHECK(Request(std::format("POST / HTTP/1.1\r\nHost: h\r\n{}\r\n\r\n", fields)).status == 400);
}

TEST_CASE("an absolute target becomes a path and a host") {
  const Request request("GET HTTP://api.example:81?q=/ HTTP/1.1\r\nHost: other\r\n\r\n");
  CHECK(std::string(request.head.target) == "/?q=/");
  CHECK(std::string(request.head.host()) == "api.example:81");
  CHECK(Request("GET http://user@api.example/ HTTP/1.1\r\nHost: a\r\n\r\n").status == 400);
}

TEST_CASE("only an upgrade to WebSocket is kept") {
  const auto upgrade = [](std::string_view to) {
    const Request request(
        std::format("GET / HTTP/1.1\r\nHost: h\r\nConnection: Upgrade\r\nUpgrade: {}\r\n\r\n", to));
    return std::string(request.head.upgrade);
  };
  CHECK(upgrade("WebSocket") == "websocket");
  CHECK(upgrade("h2c, websocket") == "websocket");
  CHECK(upgrade("h2c").empty());
}

TEST_CASE("a response's framing follows from its status, its fields and the method") {
  struct Case {
    const char* text;
    bool to_head;
    bool has_body;
    Framing framing;
  };
  const Case given = GENERATE(
      Case{"HTTP/1.1 200\r\n\r\n", false, true, Framing::until_close},
      Case{"HTTP/1.1 299 Odd\r\nContent-Length: 1\r\n\r\n", false, true, Framing::length},
      Case{"HTTP/1.1 200 OK\r\nTransfer-Encoding: Chunked\r\n\r\n", false, true, Framing::chunked},
      Case{"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n", true, false, Framing::length},
      Case{"HTTP/1.1 304 \r\nContent-Length: 9\r\n\r\n", false, false, Framing::length});
  CAPTURE(given.text);
  http::ResponseHead head;
  const ConnectionInfo info = parse_response(given.text, given.to_head, head).value();
  CHECK(head.has_body == given.has_body);
  CHECK(info.framing == given.framing);
}

TEST_CASE("a chunked body decodes the same however it is split") {
  std::mt19937 random(7);
  for (int round = 0; round < 500; ++round) {
    std::string data;
    std::string wire;
    for (auto chunks = random() % 4; chunks > 0; --chunks) {
      std::string chunk(1 + random() % 20, ' ');
      for (char& character : chunk) character = "0\r\nx"[random() % 4];
      wire += std::format("{:0{}x}{}\r\n{}\r\n", chunk.size(), 1 + random() % 3,
                          random() % 3 == 0 ? ";a=\"b\"" : "", chunk);
      data += chunk;
    }
    const bool has_trailers = random() % 2 == 0;
    wire += has_trailers ? "0\r\nSum: 1\r\nHost: smuggled\r\n\r\nNEXT" : "0\r\n\r\nNEXT";
    CAPTURE(wire);
    const std::size_t largest = 1 + random() % 12;
    const Decoded decoded = decode_chunks(wire, [&] { return 1 + random() % largest; });
    REQUIRE(decoded.done);
    REQUIRE(decoded.data == data);
    REQUIRE(decoded.trailers == (has_trailers ? "Sum=1;" : ""));
    REQUIRE(decoded.rest == "NEXT");
  }
}

TEST_CASE("broken or endless chunk framing is an error") {
  const std::string endless(2 * http::max_head_size, '0');
  const std::string wire = GENERATE_COPY(std::string("x\r\n"), std::string("1\r\nab\r\n0\r\n\r\n"),
                                         std::string("11111111111111111\r\n"),
                                         std::string("1;a=\"\n\"\r\nx\r\n0\r\n\r\n"), endless,
                                         "1;" + endless, "0\r\nA: " + endless);
  CAPTURE(wire.substr(0, 30));
  CHECK(decode_chunks(wire, [] { return 1000; }).failed);
}

}  // namespace penstock::h1
