#include "proxy/proxy.hpp"

#include "proxy/exchange.hpp"
#include "proxy/forwarding.hpp"

namespace penstock::proxy {
namespace {

// A burst beyond this many requests at once gives its memory back afterwards.
constexpr std::size_t max_spare_exchanges = 512;
// Most requests end by themselves within this time of a reload.
constexpr Duration old_config_lifetime = std::chrono::seconds(1);
constexpr std::size_t max_moved_at_once = 2000;

}  // namespace

Proxy::Proxy(net::Loop& loop, std::string pseudonym, std::unique_ptr<limit::Store> store,
             ConnectionCapacity capacity)
    : loop_(loop), pseudonym_(std::move(pseudonym)), limiter_(std::move(store)) {
  client_budget_.capacity = capacity.to_clients;
  pool_context_.budget.capacity = capacity.to_upstreams;
}

Proxy::~Proxy() {
  abandon_requests();
  spare_.clear_and_dispose(std::default_delete<Exchange>());
}

void Proxy::finish_cancelled_requests() {
  is_stopping_ = true;
  finish_requests(&Exchange::is_cancelled);
}

void Proxy::stop_admitting() {
  is_admitting_ = false;
  finish_requests(&Exchange::is_waiting);
}

void Proxy::finish_requests(bool (Exchange::*test)() const) {
  for (auto next = active_.begin(); next != active_.end();) {
    Exchange& exchange = *next++;
    if ((exchange.*test)()) exchange.finish();
  }
}

void Proxy::abandon_requests() {
  while (!active_.empty()) active_.front().finish();
}

void Proxy::configure(std::shared_ptr<const admission::Policy> policy,
                      const std::vector<std::shared_ptr<upstream::UpstreamState>>& upstreams,
                      std::unique_ptr<telemetry::Recorder> recorder) {
  std::unordered_map<const upstream::UpstreamState*, std::shared_ptr<upstream::LoadBalancer>> kept;
  if (config_) {
    for (const auto& balancer : config_->balancers) kept[&balancer->state()] = balancer;
  }
  const boost::intrusive_ptr config(new WorkerConfig);
  config->policy = std::move(policy);
  config->recorder = std::move(recorder);
  for (const auto& state : upstreams) {
    const auto& balancer = kept[state.get()];
    config->balancers.push_back(balancer ? balancer
                                         : upstream::LoadBalancer::make(pool_context_, state));
  }
  config_ = config;
  if (!std::exchange(has_old_configs_, true)) migration_deadline_.set(old_config_lifetime);
}

// Moves a batch of requests off one old config, and runs again at the next tick for the rest.
void Proxy::migrate_old_configs() {
  const auto first = std::ranges::find_if(active_, [&](const Exchange& exchange) {
    return &exchange.config() != config_ && !exchange.config().is_subset;
  });
  has_old_configs_ = first != active_.end();
  if (!has_old_configs_) return;
  migration_deadline_.set(Duration::zero());

  const boost::intrusive_ptr old(&first->config());
  const auto subset = std::make_shared<admission::PolicySubset>(*old->policy);
  // Filled in below, once it is known what the requests need. None of them runs meanwhile.
  const boost::intrusive_ptr config(new WorkerConfig);
  std::size_t moved = 0;
  for (auto next = first; next != active_.end() && moved < max_moved_at_once;) {
    Exchange& exchange = *next++;
    if (&exchange.config() == old && exchange.migrate_config(*subset, config)) ++moved;
  }
  config->is_subset = true;
  config->policy = {subset, &subset->policy()};
  config->recorder = std::make_unique<telemetry::Recorder>(*old->recorder, *subset);
  for (const admission::Route* route : subset->original_routes()) {
    config->balancers.push_back(old->balancers[route->action.upstream]);
  }
}

void Proxy::on_request(http::ClientStream& stream, http::RequestHead& head) {
  if (!is_admitting_) return on_bad_request(stream, 503, "the gateway is stopping");
  if (has_passed_through(head, pseudonym_)) {
    loop_warnings_.warn(loop_.now().steady, "508: an upstream leads back to this gateway");
    return on_bad_request(stream, 508, "the request has passed through this gateway already");
  }
  if (spare_.empty()) recycle(*new Exchange(*this));
  Exchange& exchange = spare_.front();
  spare_.pop_front();
  --spare_count_;
  active_.push_back(exchange);
  exchange.begin(stream, head);
}

void Proxy::recycle(Exchange& exchange) {
  exchange.Link<Exchange>::unlink();
  if (spare_count_ == max_spare_exchanges) return exchange.destroy_later();
  spare_.push_front(exchange);
  ++spare_count_;
}

void Proxy::free_spare_exchanges() {
  spare_.clear_and_dispose([](Exchange* exchange) { exchange->destroy_later(); });
  spare_count_ = 0;
}

void Proxy::wake(std::uint64_t waiter_id) {
  loop_.post([this, waiter_id] {
    if (const auto found = waiting_.find(waiter_id); found != waiting_.end())
      found->second->on_wake();
  });
}

void Proxy::on_bad_request(http::ClientStream& stream, unsigned status, std::string_view detail) {
  log::debug("{} to {}: {}", status, stream.peer().address_text, detail);
  http::write_problem(new_reply(), status, detail);
  send_reply(stream);
  config_->recorder->on_bad_request(stream.peer(), reply_, loop_.now());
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
