#include "server/worker.hpp"

#include <pthread.h>

#include "base/log.hpp"
#include "h2/memory.hpp"

namespace penstock::server {

Worker::Worker(std::size_t number, const Common& common, std::shared_ptr<const ActiveConfig> config)
    : number_(number),
      unplaced_(common.unplaced),
      log_lines_(loop_, common.access_log),
      proxy_(loop_, common.pseudonym, common.open_store(loop_), common.capacity),
      reception_{client_connections_, proxy_,
                 [this](const IpAddress& peer) { return believes_proxy_header_of(peer); }},
      memory_guard_(loop_, common.memory, number, [this] {
        proxy_.free_spare_exchanges();
        h2::free_spares();
      }) {
  adopt(std::move(config));
}

void Worker::start() {
  thread_ = std::thread([this] { loop_.run(); });
  pthread_setname_np(thread_.native_handle(), "penstock-worker");
}

void Worker::stop() {
  loop_.stop();
  if (thread_.joinable()) thread_.join();
}

void Worker::adopt(std::shared_ptr<const ActiveConfig> config) {
  const config::Timeouts& timeouts = config->settings.timeouts;
  client_connections_.set_timeouts({timeouts.request_head, timeouts.idle, timeouts.stall});
  proxy_.configure(config->policy, config->targets,
                   std::make_unique<telemetry::Recorder>(*config->policy, config->settings.log,
                                                         config->metrics, number_, log_lines_));
  config_ = std::move(config);
}

void Worker::welcome(std::size_t entrance, net::NewClient client) {
  proxy::start_handshake(reception_, config_->entrances[entrance], std::move(client));
}

// A TLS client is only hung up on: a handshake is too dear to spend on a refusal.
void Worker::turn_away(std::size_t entrance, net::NewClient client) {
  if (!config_->entrances[entrance].tls)
    proxy::refuse_connection(client_connections_, std::move(client));
}

// A balancer's connections are many callers'.
net::ConnectionCount::Ticket Worker::evict_busy(const IpAddress& newcomer) {
  return client_connections_.evict_from_majority([&](const IpAddress& majority) {
    return majority.caller_id() != newcomer.caller_id() &&
           !config_->policy->identity.trusts(majority);
  });
}

bool Worker::believes_proxy_header_of(const IpAddress& peer) {
  if (config_->policy->identity.trusts(peer)) return true;
  std::call_once(config_->untrusted_header_noted, [&] {
    log::warn("ignoring the PROXY header of {}, which is not in trusted_proxies", peer.to_string());
  });
  return false;
}

void Worker::drain(net::Drain reason, std::function<void()> on_drained) {
  client_connections_.drain(reason);
  if (reason == net::Drain::stop) proxy_.stop_keeping_slots();
  drained_.emplace(loop_, [this] { return is_drained(); }, std::move(on_drained));
}

void Worker::stop_admitting(const std::function<void()>& done) {
  proxy_.stop_admitting();
  done();
}

void Worker::cut_off(std::function<void()> on_settled) {
  proxy_.abandon_requests();
  drained_.emplace(loop_, [this] { return proxy_.is_idle(); }, std::move(on_settled));
}

bool Worker::is_drained() {
  // The unplaced are read first, since one of them may yet become this worker's.
  return unplaced_.value() == 0 && connections().value() == 0 && proxy_.is_idle();
}

}  // namespace penstock::server
