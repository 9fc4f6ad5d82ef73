#include "fuzz/recorder.hpp"
#include "fuzz/wire.hpp"
#include "h1/server_session.hpp"

namespace penstock::fuzz {
namespace {

std::vector<std::string> http1_seeds(bool with_responses) {
  std::vector<std::string> seeds{
      ("GET /a?b=c HTTP/1.1\r\nHost: a:80\r\nTE: trailers\r\nConnection: X-Hop, close\r\n"
       "X-Hop: 1\r\nX-Folded: a\r\n b\r\n\r\n"),
      ("POST /early HTTP/1.1\r\nHost: a\r\nContent-Length: 3\r\n\r\nabc\r\n"
       "HEAD http://[::1]/drop HTTP/1.0\r\nConnection: keep-alive\r\n\r\n"),
      ("PUT / HTTP/1.1\r\nHost: a\r\nExpect: 100-continue\r\nTransfer-Encoding: chunked\r\n\r\n"
       "3;a=\"b\"\r\nabc\r\nA\r\n0123456789\r\n0\r\nX-Sum: 1\r\n\r\n"
       "OPTIONS * HTTP/1.1\r\nHost: a\r\n\r\n"),
      "GET / HTTP/1.1\r\nHost: a\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n",
      "POST / HTTP/1.1\r\nHost: a\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n"};
  if (!with_responses) return seeds;
  seeds.emplace_back(
      "HTTP/1.1 103\r\nLink: </a>\r\n\r\n"
      "HTTP/1.1 200 OK\r\nContent-Length: 2\r\nKeep-Alive: timeout=5\r\n\r\nab"
      "HTTP/1.0 200 OK\r\n\r\nall the rest");
  seeds.emplace_back(
      "HTTP/1.1 304 Same\r\nContent-Length: 9\r\n\r\n"
      "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n1\r\na\r\n0\r\nA: b\r\n\r\n"
      "HTTP/1.1 101 Go\r\nConnection: upgrade\r\nUpgrade: websocket\r\n\r\n");
  return seeds;
}

void check_framing(std::string_view input) {
  const auto read = input.starts_with("HTTP") ? read_responses : read_requests;
  require_same(read({input}), read(cut(input)), "messages are the same however they are cut");
}

std::string serve_http1(const std::vector<std::string_view>& pieces) {
  Server server;
  http::RequestHead scratch;
  Wire wire;
  new h1::ServerSession(wire.take_client(), server, scratch);
  for (const std::string_view piece : pieces) wire.send(piece);
  wire.hang_up();
  return server.conclude();
}

void check_http1_server(std::string_view input) {
  // A client that hangs up at once is taken to have only stopped sending, and is waited for.
  if (input.contains("/never")) return;
  require_same(serve_http1({input}), serve_http1(cut(input, 6)),
               "requests are the same however they are cut");
}

const Target http1_framing("http1_framing", check_framing, http1_seeds(true));
const Target http1_server("http1_server", check_http1_server, http1_seeds(false));

}  // namespace
}  // namespace penstock::fuzz
