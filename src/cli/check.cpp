#include "cli/check.hpp"

#include <filesystem>
#include <format>
#include <print>

#include "admission/describe.hpp"
#include "base/humanize.hpp"
#include "base/text.hpp"
#include "config/load.hpp"

namespace penstock::cli {
namespace {

void print_route(const config::Config& config, const admission::Route& route) {
  const admission::Policy& policy = *config.policy;
  const routing::RouteMatch& match = route.match;
  const std::string requests =
      std::format("{}{}{}{}{}", match.methods.text(), match.methods.names.empty() ? "" : " ",
                  match.host, route.path, match.exact ? " (exact)" : "");
  const bool has_own_name = !requests.contains(route.name);
  std::print("\n{}{} -> {}\n", has_own_name ? route.name + ": " : "", requests,
             config.settings.upstreams[route.action.upstream].name);
  if (policy.identity.reject_unknown) {
    std::print("  {}\n", route.is_public ? "public" : "needs a known key");
  }
  if (route.limits.empty()) std::print("  no limit\n");
  for (const auto& [limit, terms] : route.limits) {
    std::print("  {}{}, {}{}\n", limit->name == route.name ? "" : limit->name + ": ",
               describe_rates(*limit), describe_counters(*limit),
               !policy.has_store       ? ""
               : policy.shares(*limit) ? ", across all nodes"
                                       : ", on each node");
    const std::vector<std::string> details = describe_details(*limit, terms);
    if (!details.empty()) std::print("    {}\n", join(details, "; "));
    std::print("    worst-case burst: {}\n", describe_worst_burst(*limit));
  }
}

// What would stop `run` whoever runs it. Permissions are left out, since that is often not the user
// who checks.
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

void print_errors(const std::vector<std::string>& errors) {
  for (const std::string& error : errors) std::print(stderr, "{}\n", error);
}

std::optional<config::Config> load_or_report(const std::string& config_path) {
  config::Loaded loaded = config::load(config_path);
  print_errors(loaded.errors);
  return loaded.policy ? std::optional<config::Config>(std::move(loaded)) : std::nullopt;
}

int check(const std::string& config_path) {
  const auto config = load_or_report(config_path);
  if (!config) return 2;
  const admission::Policy& policy = *config->policy;
  const std::vector<std::string> errors = find_unusable_paths(config->settings, config_path);
  print_errors(errors);
  if (!errors.empty()) return 2;
  const std::size_t clients = policy.identity.clients.all().size();
  std::print("{} is valid: {}, {}{}\n", config_path, pluralized(policy.routes.size(), "route"),
             pluralized(policy.limits.size(), "limit"),
             clients == 0 ? "" : ", " + pluralized(clients, "client"));
  for (const admission::Route& route : policy.routes) print_route(*config, route);
  return 0;
}

}  // namespace penstock::cli
