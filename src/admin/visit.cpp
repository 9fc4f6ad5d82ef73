#include "admin/visit.hpp"

#include <boost/json/serialize.hpp>

#include "base/unicode.hpp"
#include "http/date.hpp"
#include "policy/request_values.hpp"

namespace penstock::admin {
namespace {

struct AllValues final : policy::ValueSink {
  void take(std::string_view value) override { values.emplace_back(value); }
  std::vector<std::string> values;
};

}  // namespace

Visit::Visit(net::Loop& loop, http::ClientStream& stream, std::string_view query)
    : LoopOwned(loop), stream_(&stream), query_(query) {
  stream.listen(*this);
}

std::vector<std::string> Visit::parameters(std::string_view name) const {
  AllValues found;
  policy::ValueFinder().in_query(query_, name, found);
  return found.values;
}

void Visit::on_failure(const http::Failure& /*failure*/) {
  std::exchange(stream_, nullptr)->release();
}

void Visit::answer(unsigned status, std::string_view content_type, std::string_view body) {
  reply_.head.status = status;
  reply_.body = body;
  add_field("Content-Type", content_type);
  send();
}

void Visit::answer(unsigned status, const boost::json::object& document) {
  answer(status, "application/json", as_valid_utf8(boost::json::serialize(document) + "\n"));
}

void Visit::rebuff(unsigned status, std::string_view detail) {
  http::write_problem(reply_, status, as_valid_utf8(detail));
  send();
}

void Visit::send() {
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
