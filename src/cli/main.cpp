#include <CLI/CLI.hpp>
#include <iostream>
#include <print>

#include "base/log.hpp"
#include "cli/commands.hpp"

namespace {

namespace cli = penstock::cli;

constexpr int exit_failure = 1;
constexpr int exit_usage = 2;

constexpr const char* getting_started = R"(A routes.yaml to start from:

  listen: 127.0.0.1:8080
  upstream: http://127.0.0.1:9000
  routes:
    - path: /api
      limit: 5/s
    - path: /

Exit status: 0 for success, 1 for a failure at run time, 2 for bad arguments or a bad config.)";

constexpr const char* about_simulate = R"(Examples:
  penstock simulate -c routes.yaml /var/log/nginx/access.log*
  docker logs caddy 2>&1 | penstock simulate --compare -
  penstock simulate --boundary 100/s --svg boundary.svg

It reads Penstock's own logs, the common and combined formats of nginx and Apache, and JSON lines
as nginx, Caddy, Traefik and Envoy write them; plain or gzipped, in any order. It sends nothing,
and leaves a running gateway's counters alone.)";

CLI::App& add_command(CLI::App& program, const char* name, const char* description,
                      std::string& config_path) {
  CLI::App& command = *program.add_subcommand(name, description);
  command.add_option("-c,--config", config_path, "The config file (default: routes.yaml)")
      ->type_name("FILE");
  return command;
}

void add_request_options(CLI::App& command, cli::SampleRequest& request) {
  command.add_option("URL", request.url, "A whole URL, or only its path")->required();
  command.add_option("-X,--request", request.method, "The method (default: GET)")
      ->type_name("METHOD");
  command.add_option("-H,--header", request.headers, "A header, as 'Name: value'; may be repeated")
      ->type_name("HEADER")
      ->allow_extra_args(false);
  command.add_option("-d,--data", request.body, "The body, which makes the default method POST")
      ->type_name("TEXT");
  command.add_option("--ip", request.ip, "The address that connects (default: 192.0.2.1)")
      ->type_name("IP");
}

const CLI::App& add_simulate(CLI::App& program, std::string& config_path,
                             cli::SimulateOptions& options) {
  CLI::App& command =
      add_command(program, "simulate", "Replay access logs, and show what the limits would refuse",
                  config_path);
  command.add_option("LOG", options.logs, "Access logs, or - for standard input")->type_name("");
  command.add_flag("--compare", options.compare, "Also try each limit under every algorithm");
  command
      .add_option("--boundary", options.boundary,
                  "In place of a log, send a burst across a window's edge")
      ->type_name("RATE");
  command.add_option("--svg", options.svg_path, "Also draw the result")->type_name("FILE");
  command.add_flag("--json", options.json, "Print JSON instead of text");
  return *command.footer(about_simulate);
}

const CLI::App& add_counter_command(CLI::App& program, const char* name, const char* description,
                                    std::string& config_path, cli::CounterOptions& options) {
  CLI::App& command = add_command(program, name, description, config_path);
  command.add_option("LIMIT", options.limit, "The limit's name, as in a 429 or in `check`")
      ->required()
      ->type_name("");
  command
      .add_option("KEY", options.keys,
                  "A client's name, an IP address, a handle from a log, or the key itself; one "
                  "for each part of the limit's `per`")
      ->type_name("");
  command.add_flag("--json", options.json, "Print JSON instead of text");
  return command;
}

int run(int count, char** arguments) try {
  CLI::App program("Penstock is an HTTP reverse proxy that rate-limits.", "penstock");
  program.set_version_flag("--version", "penstock " PENSTOCK_VERSION, "Print the version and exit");
  program.require_subcommand(0, 1);

  std::string config_path = "routes.yaml";
  bool no_watch = false;
  CLI::App& serve =
      add_command(program, "run", "Serve, and reload the config whenever it is saved", config_path);
  CLI::App& demo = add_command(
      program, "demo", "Serve a built-in echo API, and print curl lines that run into the limits",
      config_path);
  for (CLI::App* command : {&serve, &demo}) {
    command->add_flag("--no-watch", no_watch, "Reload only on SIGHUP, not when the file is saved");
  }
  CLI::App& check = add_command(
      program, "check", "Check the config, and describe its limits in plain words", config_path);
  cli::SampleRequest request;
  CLI::App& explain = add_command(
      program, "explain", "Say which route, client, plan and limits a request meets", config_path);
  add_request_options(explain, request);
  cli::SimulateOptions simulation;
  const CLI::App& simulate = add_simulate(program, config_path, simulation);
  cli::CounterOptions counter;
  const CLI::App& usage = add_counter_command(
      program, "usage", "Read a counter of the running gateway", config_path, counter);
  const CLI::App& reset =
      add_counter_command(program, "reset", "Clear a counter of the running gateway, and its ban",
                          config_path, counter);
  const CLI::App& ready = add_command(
      program, "ready", "Exit with 0 if the running gateway is ready to serve", config_path);
  // Last, or the commands would inherit it.
  program.footer(getting_started);

  try {
    program.parse(count, arguments);
  } catch (const CLI::ParseError& error) {
    return program.exit(error) == 0 ? 0 : exit_usage;
  }
  if (serve.parsed() || demo.parsed()) {
    return cli::serve({config_path, !no_watch, demo.parsed(),
                       penstock::handover::CommandLine::of_this_process(count, arguments)});
  }
  if (usage.parsed() || reset.parsed()) {
    return cli::read_or_reset_counter(config_path, counter, reset.parsed());
  }
  if (ready.parsed()) return cli::check_readiness(config_path);
  if (check.parsed()) cli::check(config_path);
  if (explain.parsed()) std::print("{}", cli::explain(cli::load_config(config_path), request));
  if (simulate.parsed()) cli::run_simulation(config_path, simulation);
  if (!program.get_subcommands().empty()) return 0;
  std::cerr << program.help();
  return exit_usage;
} catch (const cli::UsageError& error) {
  std::cerr << error.what() << '\n';
  return exit_usage;
}

}  // namespace

int main(int count, char** arguments) {
  try {
    const int status = run(count, arguments);
    if (!penstock::log::finish()) std::_Exit(status);
    return status;
  } catch (const std::exception& error) {
    std::cerr << "penstock: " << error.what() << '\n';
    return exit_failure;
  }
}
