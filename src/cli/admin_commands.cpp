#include "cli/admin_commands.hpp"

#include <boost/json/parse.hpp>
#include <boost/json/value.hpp>
#include <format>
#include <print>

#include "base/humanize.hpp"
#include "cli/check.hpp"
#include "config/load.hpp"
#include "server/machine.hpp"
#include "upstream/fetch.hpp"

namespace penstock::cli {
namespace {

using upstream::Fetch;

constexpr Duration admin_timeout = std::chrono::seconds(10);

std::optional<admin::AdminSettings> find_admin(const std::string& config_path) {
  config::LoadedAdmin loaded = config::load_admin(config_path);
  if (loaded.errors.empty() && (!loaded.admin || loaded.admin->listener.port == 0)) {
    loaded.errors.push_back(config_path +
                            ": this needs the admin API on a fixed port; add "
                            "\"admin: 127.0.0.1:9090\" and restart the gateway");
  }
  print_errors(loaded.errors);
  return loaded.errors.empty() ? loaded.admin : std::nullopt;
}

// Throws std::runtime_error if no answer comes.
Fetch::Result call(const admin::AdminSettings& admin, std::string_view method,
                   const std::string& target) {
  const upstream::ServerAddress server =
      server::own_server({admin.listener.address.value_or(IpAddress()), admin.listener.port});
  const upstream::UpstreamSettings upstream{.name = server.url, .servers = {server}};
  const std::string credentials = "Bearer " + admin.token;
  net::Loop loop;
  upstream::PoolContext pool_context{loop};
  std::optional<Fetch::Result> result;
  Fetch fetch(pool_context, upstream, server, target,
              [&](const Fetch::Result& came) { result = came; });
  fetch.request().method = method;
  if (!admin.token.empty()) fetch.request().fields.add("Authorization", credentials);
  loop.handle_event([&] { fetch.start(admin_timeout); });
  loop.run_until([&] { return result.has_value(); });
  if (result->status != 0) return *result;
  throw std::runtime_error(
      std::format("cannot reach the admin API at {}: {}", server.url, result->error));
}

std::string percent_encoded(std::string_view text) {
  std::string encoded;
  for (const unsigned char letter : text) encoded += std::format("%{:02X}", letter);
  return encoded;
}

std::string describe_usage(const boost::json::object& usage) {
  const auto number = [&](std::string_view name) { return usage.at(name).as_int64(); };
  std::string text =
      std::format("{}: {} used", usage.at("name").as_string().c_str(), number("used"));
  if (!usage.contains("limit")) {
    text += ", on a plan that this key does not tell";
  } else if (usage.at("limit").is_null()) {
    text += ", unlimited";
  } else {
    text += std::format(" of {}, {} left", number("limit"), number("remaining"));
  }
  if (usage.contains("overflow")) text += ", shared with other keys since the limit is at max_keys";
  const bool is_banned = usage.at("banned").as_bool();
  if (usage.at("reset").is_null() || (number("used") == 0 && !is_banned)) return text;
  return text + (is_banned ? "; banned, and let in again in " : "; resets in ") +
         approximate_text(std::chrono::seconds(number("reset")));
}

int ask_about_counter(const std::string& config_path, const CounterOptions& options,
                      std::string_view method) {
  const auto admin = find_admin(config_path);
  if (!admin) return 2;
  std::string target = "/api/usage?limit=" + percent_encoded(options.limit);
  for (const std::string& key : options.keys) target += "&key=" + percent_encoded(key);
  const Fetch::Result result = call(*admin, method, target);

  boost::system::error_code error;
  const boost::json::value answer = boost::json::parse(result.body, error);
  const boost::json::object* const fields = answer.if_object();
  if (fields == nullptr || !fields->contains(result.status == 200 ? "used" : "detail")) {
    throw std::runtime_error("what answers at the admin address is not Penstock");
  }
  if (result.status != 200) {
    std::print(stderr, "{}\n", fields->at("detail").as_string().c_str());
    return result.status == 400 || result.status == 404 ? 2 : 1;
  }
  const char* const action = method == "DELETE" ? "reset " : "";
  std::print("{}", options.json ? result.body : action + describe_usage(*fields) + "\n");
  return 0;
}

}  // namespace

int show_usage(const std::string& config_path, const CounterOptions& options) {
  return ask_about_counter(config_path, options, "GET");
}

int reset_counter(const std::string& config_path, const CounterOptions& options) {
  return ask_about_counter(config_path, options, "DELETE");
}

int check_readiness(const std::string& config_path) {
  const auto admin = find_admin(config_path);
  if (!admin) return 2;
  const bool is_ready = call(*admin, "GET", "/readyz").status == 200;
  std::print("{}\n", is_ready ? "ready" : "not ready");
  return is_ready ? 0 : 1;
}

}  // namespace penstock::cli
