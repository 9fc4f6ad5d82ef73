#include <filesystem>
#include <format>
#include <print>

#include "admission/describe.hpp"
#include "base/humanize.hpp"
#include "base/text.hpp"
#include "cli/commands.hpp"

namespace penstock::cli {
namespace {

void print_route(const config::Config& config, const admission::Route& route) {
  const admission::Policy& policy = *config.policy;
  const routing::RouteMatch& match = route.match;
  const std::string requests =
      std::format("{}{}{}{}{}", match.methods.text(), match.methods.names.empty() ? "" : " ",
                  match.host, route.path, match.exact ? " (exact)" : "");
  const bool has_own_name = !requests.contains(route.name);
  std::println("\n{}{} -> {}", has_own_name ? route.name + ": " : "", requests,
               config.settings.upstreams[route.action.upstream].name);
  if (policy.identity.reject_unknown) {
    std::println("  {}", route.is_public ? "public" : "needs a known key");
  }
  if (route.limits.empty()) std::println("  no limit");
  for (const auto& [limit, terms] : route.limits) {
    std::println("  {}{}, {}{}", limit->name == route.name ? "" : limit->name + ": ",
                 describe_rates(*limit), describe_counters(*limit),
                 !policy.has_store       ? ""
                 : policy.shares(*limit) ? ", across all nodes"
                                         : ", on each node");
    const std::vector<std::string> details = describe_details(*limit, terms);
    if (!details.empty()) std::println("    {}", join(details, "; "));
    std::println("    worst-case burst: {}", describe_worst_burst(*limit));
  }
}

// What would stop `run` for any user. Permissions are not checked, since `run` often has another
// user than `check`.
std::vector<std::string> find_unusable_paths(const config::Settings& settings,
                                             const std::string& config_path) {
  namespace fs = std::filesystem;
  std::vector<std::string> errors;
  std::error_code ignored;
  const auto is_surely = [&](const fs::path& path, fs::file_type type) {
    return fs::status(path, ignored).type() == type;
  };
  if (const auto& log = settings.log.access; log && *log != telemetry::standard_output) {
    const fs::path folder = fs::absolute(*log).parent_path();
    if (is_surely(*log, fs::file_type::directory) || is_surely(folder, fs::file_type::not_found) ||
        is_surely(folder, fs::file_type::regular)) {
      errors.push_back(
          std::format("{}: log.access must be a file in a folder that exists, and {} is not",
                      config_path, *log));
    }
  }
  for (fs::path part = settings.state_dir.value_or(""); part.has_relative_path();
       part = part.parent_path()) {
    if (!is_surely(part, fs::file_type::regular)) continue;
    errors.push_back(std::format("{}: state_dir must be a folder, and {} is a file", config_path,
                                 part.string()));
  }
  return errors;
}

}  // namespace

config::Config load_config(const std::string& path, const config::Overrides& overrides) {
  config::Loaded loaded = config::load(path, overrides);
  if (!loaded.policy) throw UsageError(join(loaded.errors, "\n"));
  return loaded;
}

void check(const std::string& config_path) {
  const config::Config config = load_config(config_path);
  const admission::Policy& policy = *config.policy;
  const std::vector<std::string> errors = find_unusable_paths(config.settings, config_path);
  if (!errors.empty()) throw UsageError(join(errors, "\n"));
  const std::size_t clients = policy.identity.clients.all().size();
  std::println("{} is valid: {}, {}{}", config_path, pluralized(policy.routes.size(), "route"),
               pluralized(policy.limits.size(), "limit"),
               clients == 0 ? "" : ", " + pluralized(clients, "client"));
  for (const admission::Route& route : policy.routes) print_route(config, route);
}

}  // namespace penstock::cli
