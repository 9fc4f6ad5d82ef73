#pragma once

#include <boost/beast/http/basic_parser.hpp>
#include <boost/version.hpp>
#include <string_view>

#include "http/message.hpp"

namespace penstock::h1 {

// Beast's parser with every callback doing nothing, and with no bound but the gateway's own.
template <bool is_request>
class BeastParser : public boost::beast::http::basic_parser<is_request> {
 public:
  using ErrorCode = boost::beast::error_code;
  using Text = boost::beast::string_view;

  BeastParser() {
    this->header_limit(2 * http::max_head_size);
    this->body_limit(boost::none);
  }

  std::size_t feed(std::string_view bytes, ErrorCode& error) {
    return this->put(boost::asio::const_buffer(bytes.data(), bytes.size()), error);
  }

 protected:
  // A header field or a trailer field. A folded value lasts only for the call.
  virtual void on_field(std::string_view name, std::string_view value) = 0;

  void on_request_impl(boost::beast::http::verb, Text, Text, int, ErrorCode&) override {}
  void on_response_impl(int, Text, int, ErrorCode&) override {}
  void on_header_impl(ErrorCode&) override {}
  void on_body_init_impl(const boost::optional<std::uint64_t>&, ErrorCode&) override {}
  std::size_t on_body_impl(Text, ErrorCode&) override { return 0; }
  void on_chunk_header_impl(std::uint64_t, Text, ErrorCode&) override {}
  std::size_t on_chunk_body_impl(std::uint64_t, Text, ErrorCode&) override { return 0; }
  void on_finish_impl(ErrorCode&) override {}

  void on_field_impl(boost::beast::http::field, Text name, Text value, ErrorCode&) final {
    on_field(name, value);
  }
#if BOOST_VERSION >= 109000
  void on_trailer_field_impl(boost::beast::http::field, Text name, Text value, ErrorCode&) final {
    on_field(name, value);
  }
#endif
};

}  // namespace penstock::h1
