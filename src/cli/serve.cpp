#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <optional>
#include <print>

#include "base/log.hpp"
#include "cli/commands.hpp"
#include "cli/echo_api.hpp"
#include "server/gateway.hpp"
#include "server/machine.hpp"
#include "server/reloader.hpp"
#include "server/service_manager.hpp"

namespace penstock::cli {
namespace {

constexpr std::uint16_t demo_admin_port = 9090;

void print_demo_hints(server::Gateway& gateway, const admission::Policy& policy,
                      const ServeOptions& options) {
  std::print("{}", demo_hints(policy, gateway.url()));
  if (const admin::AdminServer* const admin = gateway.admin()) {
    std::println("\nWatch it on the dashboard: {}/",
                 server::local_server_address(admin->endpoint()).url);
  }
  if (options.reload_on_save) {
    std::println("\nEdit {} and save it to change the limits. Ctrl-C stops.", options.config_path);
  }
  std::fflush(stdout);
}

}  // namespace

int serve(const ServeOptions& options) {
  // A closed log pipe or a file-size limit is no reason to stop serving. The write fails instead.
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);
  std::unique_ptr<handover::Predecessor> predecessor = handover::Predecessor::find();
  net::Loop loop;
  std::optional<EchoApi> echo;
  config::Overrides overrides;
  if (options.demo) {
    overrides.upstream = echo.emplace(loop).server();
    overrides.admin = {.listener = {IpAddress::parse("127.0.0.1"), demo_admin_port},
                       .may_change_port = true};
  }

  server::Reloader reloader(loop, options.config_path, overrides);
  std::optional<server::Gateway> gateway;
  bool stopping = false;
  // Caught from here on, and acted on once the loop runs.
  const net::Signals signals(loop, {SIGINT, SIGTERM, SIGHUP, SIGUSR1, SIGUSR2}, [&](int signal) {
    if (signal == SIGUSR1) return gateway->reopen_access_log();
    if (signal == SIGUSR2) return gateway->upgrade(options.command);
    if (signal == SIGHUP) {
      if (stopping || gateway->is_replaced()) return;
      server::notify_reloading();
      return reloader.request_reload([&] {
        if (!stopping && !gateway->is_replaced()) server::notify_ready();
      });
    }
    std::exchange(stopping, true) ? gateway->stop_without_waiting() : gateway->stop();
  });

  config::Loaded loaded = reloader.load();
  for (const std::string& error : loaded.errors) std::println(stderr, "{}", error);
  if (!loaded.policy) return 2;
  const auto reload = [&](const std::function<void()>& then) {
    loop.post([&reloader, then] { reloader.request_reload(then); });
  };
  gateway.emplace(loop, loaded, reload, std::move(predecessor));
  if (options.demo) print_demo_hints(*gateway, *loaded.policy, options);
  loaded = {};
  reloader.serve(*gateway, options.reload_on_save);
  loop.run();
  gateway.reset();
  if (reloader.is_loading()) {
    // An ordinary exit would destroy what that thread is using.
    std::ignore = log::finish();
    std::_Exit(0);
  }
  return 0;
}

}  // namespace penstock::cli
