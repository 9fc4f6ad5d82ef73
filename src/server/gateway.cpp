#include "server/gateway.hpp"

#include <algorithm>
#include <cassert>
#include <unordered_set>

#include "base/countdown.hpp"
#include "base/log.hpp"
#include "limit/local_store.hpp"
#include "proxy/forwarding.hpp"
#include "server/machine.hpp"
#include "server/service_manager.hpp"

namespace penstock::server {
namespace {

constexpr Duration cleanup_interval = std::chrono::milliseconds(200);

bool has_same_admin_address(const config::Settings& left, const config::Settings& right) {
  if (!left.admin || !right.admin) return !left.admin && !right.admin;
  return has_same_address(left.admin->listener, right.admin->listener);
}

std::size_t buffer_memory_of(const config::Settings& settings) {
  return settings.buffer_memory.value_or(usable_memory() / 4);
}

std::string scheme_of(const net::ListenerSettings& listener) {
  return listener.tls ? "https://" : "http://";
}

}  // namespace

Gateway::Gateway(net::Loop& loop, const config::Config& config, admin::AdminServer::Reload reload,
                 std::unique_ptr<handover::Predecessor> predecessor)
    : loop_(loop),
      initial_settings_(config.settings),
      worker_count_(initial_settings_.workers.value_or(usable_cpus())),
      descriptors_(raise_descriptor_limit()),
      // Each client may need a second descriptor, to its upstream.
      max_connections_(initial_settings_.max_connections.value_or(descriptors_ / 2)),
      memory_(worker_count_, buffer_memory_of(initial_settings_)),
      cleanup_(loop, [this] { free_old_policies(); }),
      predecessor_(std::move(predecessor)),
      shutdown_delay_(loop, [this] { drain(net::Drain::stop); }),
      drain_deadline_(loop, [this] { on_drain_timeout(); }) {
  log::configure(initial_settings_.log.level, initial_settings_.log.format);
  if (predecessor_) {
    predecessor_->inherit(listen_sockets_, maintenance_.registry());
    maintenance_.inherit(predecessor_->state_dir());
  }
  // Before the state file is opened, so that a second gateway reports the port as the problem.
  std::vector<net::Socket> listeners;
  for (const net::ListenerSettings& listener : initial_settings_.listeners) {
    listeners.push_back(listen_sockets_.open({listener.address, listener.port}));
    endpoints_.push_back(listeners.back().local_endpoint());
  }
  net::Socket admin_listener;
  if (const auto& admin = initial_settings_.admin) {
    admin_listener = listen_sockets_.open({admin->listener.address, admin->listener.port, true},
                                          admin->may_change_port);
  }
  listen_sockets_.close_unused();
  activate(config);

  if (initial_settings_.store)
    store_ = std::make_unique<shared::StoreStatus>(*initial_settings_.store);
  const auto open_for_worker = [this](net::Loop& its_loop) {
    return open_store(its_loop, shared::StoreUser::worker);
  };
  const Worker::SharedState shared_state{proxy::make_pseudonym(), access_log_, open_for_worker,
                                         memory_, capacity_of_worker()};
  while (workers_.size() < worker_count_) {
    workers_.push_back(std::make_unique<Worker>(workers_.size(), shared_state, config_));
  }
  if (predecessor_) predecessor_->set_store(open_for_worker(predecessor_->loop()));
  if (store_ && store_->is_up()) log::info("counters are shared through the store");
  listeners_.emplace(workers_, std::move(listeners), max_connections_, shared_state);
  if (admin_listener) open_admin(std::move(admin_listener), std::move(reload));
  key_fetchers_.attach(config, [this] { start(); });
}

std::unique_ptr<handover::SwitchableStore> Gateway::open_store(net::Loop& loop,
                                                               shared::StoreUser user) {
  return std::make_unique<handover::SwitchableStore>(
      stores_, loop,
      store_ ? shared::open_shared_store(loop, *store_, user)
             : std::make_unique<limit::LocalStore>());
}

proxy::ConnectionCapacity Gateway::capacity_of_worker() const {
  const auto share = [&](std::size_t count) { return (count + worker_count_ - 1) / worker_count_; };
  return {share(max_connections_),
          share(descriptors_ - std::min(max_connections_, descriptors_ / 2))};
}

void Gateway::open_admin(net::Socket listener, admin::AdminServer::Reload reload) {
  admin::GatewayView view{access_log_,
                          store_.get(),
                          memory_,
                          max_connections_,
                          [this] { return listeners_->connection_count(); },
                          [this] { return listeners_->refusals(); },
                          [this] { return maintenance_.is_saving(); },
                          *config_->settings.admin,
                          config_->metrics,
                          config_->upstreams};
  admin_ = std::make_unique<admin::AdminServer>(
      std::move(listener), std::move(view), std::move(reload),
      [this](net::Loop& loop) { return open_store(loop, shared::StoreUser::admin); });
  // Until an upgrade is complete, the old process answers.
  if (!predecessor_) admin_->start();
  log::info("the admin API and the dashboard are at http://{}", admin_->endpoint().to_string());
}

void Gateway::start() {
  if (stage_ == Stage::fetching_keys) predecessor_ ? take_over() : start_serving();
}

void Gateway::start_serving() {
  assert(stage_ < Stage::serving);
  stage_ = Stage::serving;
  for (auto& worker : workers_) worker->start();
  if (admin_) admin_->set_ready(!is_stopping_);
  for (const auto& [listener, endpoint] :
       std::views::zip(initial_settings_.listeners, endpoints_)) {
    log::info("listening on {}{}", scheme_of(listener), endpoint.to_string());
  }
  // After an upgrade, the old process notifies systemd.
  if (!predecessor_) notify_ready();
}

std::string Gateway::url() const {
  return scheme_of(initial_settings_.listeners.front()) +
         local_server_address(endpoints_.front()).authority;
}

void Gateway::reopen_access_log() {
  if (!access_log_path_) return;
  try {
    access_log_.write_to(telemetry::AccessLog::File(*access_log_path_));
    log::info("reopened the access log");
  } catch (const std::runtime_error& error) {
    log::error("{}; still writing to the old file", error.what());
  }
}

Gateway::~Gateway() {
  if (predecessor_) predecessor_->stop();
  for (auto& worker : workers_) worker->stop();
  // Requests of one worker may be waking those of another, so all end before any loop does.
  for (auto& worker : workers_) worker->abandon_requests();
}

// Reloading

void Gateway::apply(config::Config config, std::function<void()> on_applied) {
  assert(!is_upgrading());
  auto previous = config_->policy;
  // Which limits are shared follows from the store, so the policy has to name the one in use.
  const config::Settings wanted = config.settings;
  config.settings.store = initial_settings_.store;
  config.policy->has_store = initial_settings_.store.has_value();
  // A token that is meant for another address must not apply to this one.
  if (!has_same_admin_address(wanted, initial_settings_)) {
    config.settings.admin = config_->settings.admin;
  }
  activate(config);
  if (admin_) admin_->configure(*config_->settings.admin, config_->metrics, config_->upstreams);
  report_what_needs_restart(wanted);
  old_policies_.push_back(std::move(previous));
  cleanup_.set(Duration::zero());
  key_fetchers_.attach(config, [this, on_applied = std::move(on_applied)] {
    const auto configure = [active = config_](Worker& worker, const std::function<void()>& done) {
      worker.configure(active);
      done();
    };
    on_every_worker(configure, on_applied);
    start();
  });
}

void Gateway::activate(const config::Config& config) {
  const config::Settings& settings = config.settings;
  std::optional<telemetry::AccessLog::File> new_log;
  if (settings.log.access && settings.log.access != access_log_path_) {
    new_log.emplace(*settings.log.access);
  }
  maintenance_.attach(config);
  if (new_log) access_log_.write_to(*new_log);
  access_log_path_ = settings.log.access;
  log::configure(settings.log.level, settings.log.format);
  memory_.set_limit(buffer_memory_of(settings));
  heap_.trim_soon();

  config_ = std::make_shared<ActiveConfig>(config, initial_settings_.listeners, worker_count_,
                                           config_.get());
  update_health_checks();
}

// Starts the health checks of new upstreams, and ends those of the ones that have gone.
void Gateway::update_health_checks() {
  std::unordered_set<const upstream::UpstreamState*> current;
  std::unordered_set<const upstream::UpstreamState*> checked;
  for (const auto& state : config_->upstreams) current.insert(state.get());
  health_checks_.remove_if([&](const auto& check) { return !current.contains(&check.state()); });
  for (const upstream::HealthCheck& check : health_checks_) checked.insert(&check.state());
  for (const auto& state : config_->upstreams) {
    if (!state->settings.health_check || checked.contains(state.get())) continue;
    for (std::size_t server = 0; server < state->settings.servers.size(); ++server) {
      health_checks_.emplace_back(pool_context_, state, server);
    }
  }
}

void Gateway::report_what_needs_restart(const config::Settings& settings) const {
  const auto report = [](bool same, std::string_view key) {
    if (!same) log::warn("the change to {} needs a restart or SIGUSR2", key);
  };
  report(std::ranges::is_permutation(settings.listeners, initial_settings_.listeners,
                                     has_same_address),
         "listen");
  report(has_same_admin_address(settings, initial_settings_), "the address of admin");
  report(settings.store == initial_settings_.store, "store");
  report(settings.workers == initial_settings_.workers, "workers");
  report(settings.max_connections == initial_settings_.max_connections, "max_connections");
}

void Gateway::free_old_policies() {
  const auto is_unused = [](const auto& policy) { return policy.use_count() == 1; };
  if (std::erase_if(old_policies_, is_unused) > 0) heap_.trim_soon();
  if (!old_policies_.empty()) cleanup_.set(cleanup_interval);
}

void Gateway::on_every_worker(const WorkerStep& step, std::function<void()> then) {
  const auto done =
      countdown(workers_.size(), [this, then = std::move(then)] { loop_.post(then); });
  for (const auto& worker : workers_) {
    worker->loop().post([&worker, step, done] { step(*worker, done); });
  }
}

}  // namespace penstock::server
