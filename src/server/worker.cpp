#include "server/worker.hpp"

#include <pthread.h>

#include <cassert>

#include "base/log.hpp"
#include "h2/memory.hpp"

namespace penstock::server {

Worker::Worker(std::size_t number, const SharedState& shared_state,
               std::shared_ptr<const ActiveConfig> config)
    : number_(number),
      unplaced_(shared_state.unplaced),
      log_lines_(loop_, shared_state.access_log),
      proxy_(loop_, shared_state.pseudonym, shared_state.open_store(loop_), shared_state.capacity),
      handshake_context_{client_connections_, proxy_,
                         [this](const IpAddress& peer) { return trusts_proxy_header_from(peer); }},
      memory_guard_(loop_, shared_state.memory, number, [this] {
        proxy_.free_spare_exchanges();
        h2::free_spares();
      }) {
  configure(std::move(config));
}

void Worker::start() {
  assert(!thread_.joinable());
  thread_ = std::thread([this] { loop_.run(); });
  pthread_setname_np(thread_.native_handle(), "penstock-worker");
}

void Worker::stop() {
  loop_.stop();
  if (thread_.joinable()) thread_.join();
}

void Worker::configure(std::shared_ptr<const ActiveConfig> config) {
  const config::Timeouts& timeouts = config->settings.timeouts;
  client_connections_.set_timeouts({timeouts.request_head, timeouts.idle, timeouts.stall});
  proxy_.configure(config->policy, config->upstreams,
                   std::make_unique<telemetry::Recorder>(*config->policy, config->settings.log,
                                                         config->metrics, number_, log_lines_));
  config_ = std::move(config);
}

void Worker::serve(AcceptedClient accepted) {
  proxy::start_handshake(handshake_context_, config_->handshakes[accepted.listener],
                         std::move(accepted.client));
}

// A TLS connection is just closed: a handshake costs too much to spend on a refusal.
void Worker::refuse(AcceptedClient accepted) {
  if (!config_->handshakes[accepted.listener].tls)
    proxy::refuse_connection(client_connections_, std::move(accepted.client));
}

// A trusted proxy is spared, since its connections belong to many callers.
net::ConnectionCount::Ticket Worker::evict_busy(const IpAddress& peer) {
  return client_connections_.evict_from_majority([&](const IpAddress& majority) {
    return majority.caller_id() != peer.caller_id() && !config_->policy->identity.trusts(majority);
  });
}

bool Worker::trusts_proxy_header_from(const IpAddress& peer) {
  if (config_->policy->identity.trusts(peer)) return true;
  std::call_once(config_->untrusted_header_warning, [&] {
    log::warn("ignoring the PROXY header of {}, which is not in trusted_proxies", peer.to_string());
  });
  return false;
}

void Worker::drain(net::Drain reason, net::Callback on_drained) {
  client_connections_.drain(reason);
  if (reason == net::Drain::stop) proxy_.finish_cancelled_requests();
  drained_.emplace(loop_, [this] { return is_drained(); }, std::move(on_drained));
}

void Worker::stop_admitting(const std::function<void()>& done) {
  proxy_.stop_admitting();
  done();
}

void Worker::cut_off(net::Callback on_settled) {
  proxy_.abandon_requests();
  drained_.emplace(loop_, [this] { return proxy_.is_idle(); }, std::move(on_settled));
}

bool Worker::is_drained() {
  // Unplaced connections are read first, since one of them may yet become this worker's.
  return unplaced_.value() == 0 && connections().value() == 0 && proxy_.is_idle();
}

}  // namespace penstock::server
