#include "proxy/proxy.hpp"

#include "proxy/exchange.hpp"
#include "proxy/forwarding.hpp"

namespace penstock::proxy {
namespace {

// A burst beyond this many requests at once gives its memory back afterwards.
constexpr std::size_t most_spare_exchanges = 512;

}  // namespace

Proxy::Proxy(net::Loop& loop, std::string pseudonym, std::unique_ptr<limit::Store> store)
    : loop_(loop), pseudonym_(std::move(pseudonym)), gate_(*this, std::move(store)) {}

Proxy::~Proxy() {
  abandon_requests();
  spare_.clear_and_dispose(std::default_delete<Exchange>());
}

void Proxy::stop_keeping_slots() {
  is_stopping_ = true;
  for (auto next = active_.begin(); next != active_.end();) {
    Exchange& exchange = *next++;
    if (exchange.is_cancelled()) exchange.finish();
  }
}

void Proxy::abandon_requests() {
  while (!active_.empty()) active_.front().finish();
}

void Proxy::configure(std::shared_ptr<const policy::Snapshot> snapshot,
                      const std::vector<std::shared_ptr<upstream::Target>>& targets,
                      std::unique_ptr<telemetry::Recorder> recorder) {
  std::unordered_map<const upstream::Target*, std::shared_ptr<upstream::Group>> kept;
  if (setup_) {
    for (const auto& group : setup_->groups) kept[&group->target()] = group;
  }
  const boost::intrusive_ptr setup(new Setup);
  setup->snapshot = std::move(snapshot);
  setup->recorder = std::move(recorder);
  for (const auto& target : targets) {
    const auto& group = kept[target.get()];
    setup->groups.push_back(group ? group : upstream::Group::make(commons_, target));
  }
  setup_ = setup;
}

void Proxy::on_request(http::ClientStream& stream, http::RequestHead& head) {
  if (has_passed_through(head, pseudonym_)) {
    loop_complaints_.warn(loop_.now().steady, "508: an upstream leads back to this gateway");
    return on_bad_request(stream, 508, "the request has passed through this gateway already");
  }
  Exchange* exchange = nullptr;
  if (spare_.empty()) {
    exchange = new Exchange(*this);
  } else {
    exchange = &spare_.front();
    spare_.pop_front();
    --spare_count_;
  }
  active_.push_back(*exchange);
  exchange->begin(stream, head);
}

void Proxy::recycle(Exchange& exchange) {
  exchange.Link<Exchange>::unlink();
  if (spare_count_ == most_spare_exchanges) return exchange.retire();
  spare_.push_front(exchange);
  ++spare_count_;
}

void Proxy::wake(std::uint64_t ticket) {
  loop_.post([this, ticket] {
    if (const auto found = held_.find(ticket); found != held_.end()) found->second->wake();
  });
}

void Proxy::on_bad_request(http::ClientStream& stream, unsigned status, std::string_view detail) {
  log::debug("{} to {}: {}", status, stream.peer().address_text, detail);
  http::write_problem(new_reply(), status, detail);
  send_reply(stream);
  setup_->recorder->on_bad_request(stream.peer(), reply_, loop_.now());
  stream.release();
}

http::Reply& Proxy::new_reply() {
  reply_.clear();
  return reply_;
}

void Proxy::send_reply(http::ClientStream& stream) {
  add_date(reply_.head);
  reply_.send_to(stream);
}

void Proxy::add_date(http::ResponseHead& head) {
  if (head.fields.has(http::FieldId::date)) return;
  head.fields.add({"Date", date_.at(loop_.now().wall), http::FieldId::date});
}

}  // namespace penstock::proxy
