#include <boost/json/parse.hpp>
#include <boost/json/value.hpp>
#include <boost/url/encode.hpp>
#include <boost/url/rfc/unreserved_chars.hpp>
#include <format>
#include <print>

#include "base/humanize.hpp"
#include "base/text.hpp"
#include "cli/commands.hpp"
#include "server/machine.hpp"
#include "upstream/fetch.hpp"

namespace penstock::cli {
namespace {

using upstream::Fetch;

constexpr Duration admin_timeout = std::chrono::seconds(10);

admin::AdminSettings find_admin(const std::string& config_path) {
  const auto admin = config::load_admin(config_path);
  if (!admin) throw UsageError(join(admin.error(), "\n"));
  if (*admin && (*admin)->listener.port != 0) return **admin;
  throw UsageError(config_path +
                   ": this needs the admin API on a fixed port; add "
                   "\"admin: 127.0.0.1:9090\" and restart the gateway");
}

// Throws std::runtime_error if no answer comes.
Fetch::Result call(const std::string& config_path, std::string_view method,
                   const std::string& target) {
  const admin::AdminSettings admin = find_admin(config_path);
  const upstream::ServerAddress server = server::local_server_address(
      {admin.listener.address.value_or(IpAddress()), admin.listener.port});
  const upstream::UpstreamSettings upstream{.name = server.url, .servers = {server}};
  const std::string credentials = "Bearer " + admin.token;
  net::Loop loop;
  upstream::PoolContext pool_context{loop};
  std::optional<Fetch::Result> result;
  Fetch fetch(pool_context, upstream, server, target,
              [&](const Fetch::Result& reply) { result = reply; });
  fetch.request().method = method;
  if (!admin.token.empty()) fetch.request().fields.add("Authorization", credentials);
  loop.handle_event([&] { fetch.start(admin_timeout); });
  loop.run_until([&] { return result.has_value(); });
  if (result->status != 0) return *result;
  throw std::runtime_error(
      std::format("cannot reach the admin API at {}: {}", server.url, result->error));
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

}  // namespace

int read_or_reset_counter(const std::string& config_path, const CounterOptions& options,
                          bool reset) {
  using boost::urls::encode, boost::urls::unreserved_chars;
  std::string target = "/api/usage?limit=" + encode(options.limit, unreserved_chars);
  for (const std::string& key : options.keys) target += "&key=" + encode(key, unreserved_chars);
  const Fetch::Result result = call(config_path, reset ? "DELETE" : "GET", target);

  boost::system::error_code error;
  const boost::json::value answer = boost::json::parse(result.body, error);
  const boost::json::object* const fields = answer.if_object();
  if (fields == nullptr || !fields->contains(result.status == 200 ? "used" : "detail")) {
    throw std::runtime_error("what answers at the admin address is not Penstock");
  }
  if (result.status != 200) {
    std::println(stderr, "{}", fields->at("detail").as_string().c_str());
    return result.status == 400 || result.status == 404 ? 2 : 1;
  }
  const char* const action = reset ? "reset " : "";
  std::print("{}", options.json ? result.body : action + describe_usage(*fields) + "\n");
  return 0;
}

int check_readiness(const std::string& config_path) {
  const bool is_ready = call(config_path, "GET", "/readyz").status == 200;
  std::println("{}", is_ready ? "ready" : "not ready");
  return is_ready ? 0 : 1;
}

}  // namespace penstock::cli
