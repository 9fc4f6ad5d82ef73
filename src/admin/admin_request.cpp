#include "admin/admin_request.hpp"

#include <boost/json/serialize.hpp>

#include "base/unicode.hpp"
#include "http/date.hpp"
#include "identity/request_values.hpp"

namespace penstock::admin {
namespace {

struct AllValues final : identity::ValueSink {
  void take(std::string_view value) override { values.emplace_back(value); }
  std::vector<std::string> values;
};

}  // namespace

AdminRequest::AdminRequest(net::Loop& loop, http::ClientStream& stream, std::string_view query)
    : LoopOwned(loop), stream_(&stream), query_(query) {
  stream.listen(*this);
}

std::vector<std::string> AdminRequest::parameters(std::string_view name) const {
  AllValues found;
  identity::ValueFinder().in_query(query_, name, found);
  return found.values;
}

void AdminRequest::on_failure(const http::Failure& /*failure*/) {
  std::exchange(stream_, nullptr)->release();
}

void AdminRequest::answer(unsigned status, std::string_view content_type, std::string_view body) {
  reply_.head.status = status;
  reply_.body = body;
  add_field("Content-Type", content_type);
  send();
}

void AdminRequest::answer(unsigned status, const boost::json::object& document) {
  answer(status, "application/json", as_valid_utf8(boost::json::serialize(document) + "\n"));
}

void AdminRequest::send_error(unsigned status, std::string_view detail) {
  http::write_problem(reply_, status, as_valid_utf8(detail));
  send();
}

void AdminRequest::send() {
  destroy_later();
  if (stream_ == nullptr) return;
  http::DateText date;
  add_field("Date", date.at(loop().now().wall));
  add_field("Cache-Control", "no-store");
  add_field("X-Content-Type-Options", "nosniff");
  reply_.send_to(*stream_);
  stream_->release();
}

}  // namespace penstock::admin
