#include "cli/echo_api.hpp"

#include <boost/json/object.hpp>
#include <boost/json/serialize.hpp>
#include <boost/json/value.hpp>

#include "base/text.hpp"
#include "config/settings.hpp"
#include "http/reply.hpp"
#include "server/machine.hpp"

namespace penstock::cli {
namespace {

constexpr config::Timeouts default_timeouts;

void answer(http::ClientStream& stream, unsigned status, const boost::json::object& document) {
  const std::string body = boost::json::serialize(document) + "\n";
  http::Reply reply{.body = body};
  reply.head.status = status;
  reply.head.fields.add("Content-Type", "application/json");
  reply.head.fields.add("X-Content-Type-Options", "nosniff");
  reply.send_to(stream);
}

// Counts one request's body, and answers at its end.
class Echo final : public net::LoopOwned, public http::StreamListener {
 public:
  Echo(net::Loop& loop, http::ClientStream& stream, const http::RequestHead& head)
      : LoopOwned(loop),
        stream_(stream),
        document_{{"method", head.method}, {"path", head.target}} {
    boost::json::object& headers = document_["headers"].emplace_object();
    for (const http::Field& field : head.fields) headers[to_lower(field.name)] = field.value;
  }

 private:
  void on_data(std::string_view data) override { body_size_ += data.size(); }
  void on_drained() override {}
  void on_failure(const http::Failure& /*failure*/) override { finish(); }

  void on_end(const http::Fields& /*trailers*/) override {
    document_["body_bytes"] = body_size_;
    answer(stream_, 200, document_);
    finish();
  }

  void finish() {
    stream_.release();
    destroy_later();
  }

  http::ClientStream& stream_;
  boost::json::object document_;
  std::uint64_t body_size_ = 0;
};

}  // namespace

// Only the gateway calls, and it bounds its own connections.
EchoApi::EchoApi(net::Loop& loop)
    : loop_(loop),
      internal_server_(loop, net::open_listener(IpAddress::parse("127.0.0.1"), 0), *this,
                       {default_timeouts.idle, default_timeouts.idle, default_timeouts.stall},
                       SIZE_MAX) {}

upstream::ServerAddress EchoApi::server() const {
  return server::local_server_address(internal_server_.endpoint());
}

void EchoApi::on_request(http::ClientStream& stream, http::RequestHead& head) {
  stream.listen(*new Echo(loop_, stream, head));
  if (!head.fields.has(http::FieldId::expect)) return;
  http::ResponseHead interim;
  interim.status = 100;
  stream.send_head(interim);
}

void EchoApi::on_bad_request(http::ClientStream& stream, unsigned status, std::string_view detail) {
  answer(stream, status, {{"error", detail}});
  stream.release();
}

}  // namespace penstock::cli
