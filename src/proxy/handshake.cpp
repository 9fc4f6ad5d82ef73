#include "proxy/handshake.hpp"

#include "base/log.hpp"
#include "h1/server_session.hpp"
#include "h1/writer.hpp"
#include "h2/server_session.hpp"
#include "http/date.hpp"
#include "http/reply.hpp"
#include "net/proxy_protocol.hpp"

namespace penstock::proxy {
namespace {

class Handshake final : public net::ClientSession {
 public:
  Handshake(HandshakeContext& reception, HandshakeSettings entrance, net::NewClient client)
      : ClientSession(reception.client_connections, std::move(client)),
        reception_(reception),
        entrance_(std::move(entrance)) {
    if (!entrance_.proxy_protocol) start_tls();
  }

 private:
  std::size_t receive(std::string_view bytes) override {
    if (entrance_.proxy_protocol) return read_proxy_header(bytes);
    // In the clear, a client with prior knowledge opens with the start of HTTP/2's preface.
    constexpr std::string_view preface = "PRI * HTTP/2.0";
    if (bytes.size() >= preface.size() || !preface.starts_with(bytes)) {
      hand_over(bytes.starts_with(preface));
    }
    return 0;
  }

  std::size_t read_proxy_header(std::string_view bytes) {
    const net::ProxyHeader header = net::read_proxy_header(bytes);
    if (header.state == net::ProxyHeader::State::incomplete) return 0;
    if (header.state == net::ProxyHeader::State::invalid) {
      reception_.warnings.warn(loop().now().steady,
                               client().address_text + " sent no valid PROXY header");
      close_after_output(CloseMode::close);
      return bytes.size();
    }
    if (header.client && reception_.trusts(client().address)) set_client(*header.client);
    entrance_.proxy_protocol = false;
    start_tls();
    connection().set_handler(*this);
    return header.size;
  }

  void start_tls() {
    if (!entrance_.tls) return;
    set_secure();
    connection().accept_tls(std::move(entrance_.tls));
  }

  void on_established() override { hand_over(connection().tls()->chose_http2()); }

  void on_disconnected(std::string_view reason) override {
    log::debug("lost {} before its first request: {}", client().address_text, reason);
  }

  void hand_over(bool speaks_http2) {
    if (speaks_http2) {
      new h2::ServerSession(this, reception_.handler);
    } else {
      new h1::ServerSession(this, reception_.handler, reception_.scratch);
    }
  }

  HandshakeContext& reception_;
  // What is still to be got through.
  HandshakeSettings entrance_;
};

class OverloadReply final : public net::ClientSession {
 public:
  OverloadReply(net::ClientConnections& client_connections, net::NewClient client)
      : ClientSession(client_connections, std::move(client)) {
    // No body, since the request may turn out to be a HEAD.
    http::ResponseHead head;
    http::DateText date;
    head.status = 503;
    head.content_length = 0;
    head.fields.add("Retry-After", "1");
    head.fields.add("Date", date.at(loop().now().wall));
    h1::write_response_head(connection(), head, h1::Framing::length, "close");
    close_after_output(CloseMode::linger);
  }

 private:
  std::size_t receive(std::string_view bytes) override { return bytes.size(); }
};

}  // namespace

void start_handshake(HandshakeContext& reception, const HandshakeSettings& entrance,
                     net::NewClient client) {
  new Handshake(reception, entrance, std::move(client));
}

void refuse_connection(net::ClientConnections& client_connections, net::NewClient client) {
  new OverloadReply(client_connections, std::move(client));
}

}  // namespace penstock::proxy
