#pragma once

#include <boost/json/object.hpp>
#include <stdexcept>
#include <string>
#include <vector>

#include "http/reply.hpp"
#include "net/loop.hpp"

namespace penstock::admin {

// Thrown for a request that cannot be granted. The message is for the operator.
struct ApiError : std::runtime_error {
  ApiError(unsigned code, const std::string& detail) : runtime_error(detail), status(code) {}
  unsigned status;
};

// One request to the admin API. It lasts until it is answered, even if the client leaves first.
class AdminRequest final : public net::LoopOwned, http::StreamListener {
 public:
  AdminRequest(net::Loop& loop, http::ClientStream& stream, std::string_view query);

  // Every value that the query gives for the name, decoded.
  std::vector<std::string> parameters(std::string_view name) const;

  // The value must last until the answer.
  void add_field(std::string_view name, std::string_view value) {
    reply_.head.fields.add(name, value);
  }
  // Exactly one of these is called.
  void answer(unsigned status, std::string_view content_type, std::string_view body);
  void answer(unsigned status, const boost::json::object& document);
  void send_error(unsigned status, std::string_view detail);

 private:
  void on_data(std::string_view /*data*/) override {}
  void on_end(const http::Fields& /*trailers*/) override {}
  void on_drained() override {}
  void on_failure(const http::Failure& failure) override;
  void send();

  // Null once the client has left.
  http::ClientStream* stream_;
  std::string query_;
  http::Reply reply_;
};

}  // namespace penstock::admin
