#pragma once

#include "proxy/internal_server.hpp"
#include "upstream/settings.hpp"

namespace penstock::cli {

// The upstream of `penstock demo`: on a free loopback port, it answers every request with a line
// of JSON that says what it got.
class EchoApi final : http::RequestHandler {
 public:
  explicit EchoApi(net::Loop& loop);

  upstream::ServerAddress server() const;

 private:
  void on_request(http::ClientStream& stream, http::RequestHead& head) override;
  void on_bad_request(http::ClientStream& stream, unsigned status,
                      std::string_view detail) override;

  net::Loop& loop_;
  proxy::InternalServer internal_server_;
};

}  // namespace penstock::cli
