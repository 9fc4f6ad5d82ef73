#include "proxy/handshake.hpp"

#include "base/log.hpp"
#include "h1/server_session.hpp"
#include "h1/writer.hpp"
#include "h2/server_session.hpp"
#include "http/date.hpp"
#include "net/proxy_protocol.hpp"

namespace penstock::proxy {
namespace {

class Handshake final : public net::ClientSession {
 public:
  Handshake(HandshakeContext& context, HandshakeSettings settings, net::NewClient client)
      : ClientSession(context.client_connections, std::move(client)),
        context_(context),
        settings_(std::move(settings)) {
    if (!settings_.proxy_protocol) start_tls();
  }

 private:
  std::size_t receive(std::string_view bytes) override {
    if (settings_.proxy_protocol) return read_proxy_header(bytes);
    // In the clear, a client with prior knowledge opens with the start of HTTP/2's preface.
    constexpr std::string_view preface = "PRI * HTTP/2.0";
    if (bytes.size() >= preface.size() || !preface.starts_with(bytes)) {
      start_session(bytes.starts_with(preface));
    }
    return 0;
  }

  std::size_t read_proxy_header(std::string_view bytes) {
    const net::ProxyHeader header = net::read_proxy_header(bytes);
    if (header.state == net::ProxyHeader::State::incomplete) return 0;
    if (header.state == net::ProxyHeader::State::invalid) {
      context_.warnings.warn(loop().now().steady,
                             client().address_text + " sent no valid PROXY header");
      close_after_output(CloseMode::close);
      return bytes.size();
    }
    if (header.client && context_.trusts(client().address)) set_client(*header.client);
    settings_.proxy_protocol = false;
    start_tls();
    connection().set_handler(*this);
    return header.size;
  }

  void start_tls() {
    if (!settings_.tls) return;
    set_secure();
    connection().accept_tls(std::move(settings_.tls));
  }

  void on_established() override { start_session(connection().tls()->chose_http2()); }

  void on_disconnected(std::string_view reason) override {
    log::debug("lost {} before its first request: {}", client().address_text, reason);
  }

  void start_session(bool is_http2) {
    if (is_http2) {
      new h2::ServerSession(this, context_.handler);
    } else {
      new h1::ServerSession(this, context_.handler, context_.scratch);
    }
  }

  HandshakeContext& context_;
  // Each step is cleared once it is done.
  HandshakeSettings settings_;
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

void start_handshake(HandshakeContext& context, const HandshakeSettings& settings,
                     net::NewClient client) {
  new Handshake(context, settings, std::move(client));
}

void refuse_connection(net::ClientConnections& client_connections, net::NewClient client) {
  new OverloadReply(client_connections, std::move(client));
}

}  // namespace penstock::proxy
