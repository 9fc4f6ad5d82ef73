#include "config/load.hpp"

#include <algorithm>
#include <cstdlib>
#include <expected>
#include <format>

#include "base/text.hpp"
#include "config/clients.hpp"
#include "config/common.hpp"
#include "config/document.hpp"
#include "config/routes.hpp"
#include "config/sections.hpp"

namespace penstock::config {
namespace {

using admission::Policy;

constexpr std::size_t min_buffer_memory = 4 << 20;

std::optional<std::string> read_access_log(Value value) {
  if (value.is_off()) return std::nullopt;
  if (value.is("stdout") || value.is("/dev/stdout")) return std::string(telemetry::standard_output);
  if (value.is("on") || value.is("true") || value.is("stderr")) {
    return value.expected("off, stdout or the path of a file");
  }
  return value.path();
}

void read_settings(const Map& top, Settings& settings) {
  settings.listeners = read_listeners(top["listen"]);
  settings.admin = read_admin(top["admin"], settings.listeners);
  settings.store = read_store(top["store"]);
  read_timeouts(top["timeouts"], settings.timeouts);
  const Map log = top["log"].map({"level", "format", "access"});
  if (log["level"].is("warning")) {
    settings.log.level = log::Level::warn;
  } else {
    log["level"].choice({"debug", "info", "warn", "error"}).into(settings.log.level);
  }
  log["format"].choice({"text", "json"}).into(settings.log.format);
  settings.log.access = read_access_log(log["access"]);
  if (!top["workers"].is("auto")) top["workers"].number(1, 1024).into(settings.workers);
  top["max_connections"].number(1, 100'000'000).into(settings.max_connections);
  if (!top["buffer_memory"].is("auto")) top["buffer_memory"].size().into(settings.buffer_memory);
  if (settings.buffer_memory && *settings.buffer_memory < min_buffer_memory) {
    top["buffer_memory"].expected("a size of at least 4MiB, such as 64MiB, or auto");
  }
}

void read_proxies(const Map& top, Policy& policy) {
  for (const auto& [item, text] : top["trusted_proxies"].texts()) {
    if (const auto range = IpRange::parse(trim(text))) {
      policy.identity.trusted_proxies.push_back(*range);
    } else {
      item.expected("an address or a range such as 10.0.0.0/8");
    }
  }
  if (const auto name = read_header_name(top["client_ip_header"])) {
    policy.identity.client_ip_header = *name;
  }
}

void read_replies(const Map& top, Policy& policy) {
  if (top["limit_headers"]) policy.sends_ietf_fields = policy.sends_x_ratelimit_fields = false;
  for (const Value item : top["limit_headers"].items()) {
    if (item.is_off() && top["limit_headers"].items().size() == 1) break;
    const auto kind = item.choice({"ietf", "x-ratelimit", "none"});
    if (kind == 2) item.error(R"("none" stands alone)");
    if (kind == 0) policy.sends_ietf_fields = true;
    if (kind == 1) policy.sends_x_ratelimit_fields = true;
  }
  read_refusal(top["refusal"], policy.refusal);
  if (top["usage_path"].is_off()) return;
  if (const auto segments = read_path(top["usage_path"])) {
    policy.usage_path.emplace();
    for (const auto& [text, captures] : *segments) {
      if (captures) top["usage_path"].error("usage_path takes no captures");
      policy.usage_path->push_back(text);
    }
  }
}

std::optional<std::string> read_state_dir(Value value, const Document& document) {
  if (value.is_off()) return std::nullopt;
  if (value) return value.path();
  // systemd separates several directories with colons.
  const char* const from_service = std::getenv("STATE_DIRECTORY");
  std::string_view directories = from_service == nullptr ? "" : from_service;
  if (!directories.empty()) return std::string(take_until(directories, ':'));
  return document.resolve(".penstock");
}

void read_config(const Document& document, const Overrides& overrides, Config& config) {
  Policy& policy = *config.policy;
  Settings& settings = config.settings;
  const Map top =
      Value(document.root())
          .map({"listen",        "upstream", "upstreams",  "routes",          "limits",
                "always",        "clients",  "jwt",        "trusted_proxies", "client_ip_header",
                "limit_headers", "refusal",  "usage_path", "state_dir",       "store",
                "admin",         "timeouts", "log",        "workers",         "max_connections",
                "buffer_memory"});
  read_settings(top, settings);
  read_proxies(top, policy);
  read_replies(top, policy);
  settings.state_dir = read_state_dir(top["state_dir"], document);
  policy.has_store = settings.store.has_value();
  read_jwt(top["jwt"], policy, settings.key_sets);

  UpstreamReader upstreams(top["upstreams"], settings.upstreams);
  DefaultUpstream fallback{top["upstream"] || overrides.upstream || !overrides.needs_upstream ||
                           top.has_unknown_key()};
  if (top["upstream"]) fallback.index = upstreams.read(top["upstream"]).value_or(0);

  ClientReader clients(top["clients"], policy, document.report());
  LimitReader limits(top["limits"], top["always"], policy);
  read_routes(top.require("routes"), fallback, settings.timeouts, upstreams, limits, policy);
  clients.complete(limits);

  if (!top["admin"]) settings.admin = overrides.admin;
  if (overrides.upstream) {
    settings.upstreams = {{.name = "demo", .servers = {*overrides.upstream}}};
    for (admission::Route& route : policy.routes) route.action.upstream = 0;
  }
}

std::string format_error(const LoadReport::Error& error) {
  std::string line = error.line == 0 ? std::format("{}: {}", error.file, error.message)
                                     : std::format("{}:{}:{}: {}", error.file, error.line,
                                                   error.column, error.message);
  std::ranges::replace_if(line, [](unsigned char character) { return character < ' '; }, ' ');
  return line;
}

std::optional<std::string> read_config_file(const std::string& path, LoadReport& report) {
  auto text = report.read_file(path);
  if (text) return *std::move(text);
  report.errors.push_back({.file = path, .message = "cannot read it: " + text.error()});
  return std::nullopt;
}

bool is_about(Value value, const LoadReport::Error& error) {
  const auto is_inside = [&](const MapEntry& entry) {
    return is_about(entry.key, error) || is_about(entry.value, error);
  };
  return (value.line() == error.line && value.column() == error.column) ||
         (value.is_map() && std::ranges::any_of(value.entries(), is_inside));
}

Loaded load_with(LoadReport report, const std::optional<std::string>& text, const std::string& path,
                 const Overrides& overrides) {
  Loaded loaded{{std::make_shared<Policy>()}};
  if (text) read_config(Document(path, *text, report), overrides, loaded);

  // A value that aliases bring in many times is reported only once.
  std::ranges::sort(report.errors);
  report.errors.erase(std::ranges::unique(report.errors).begin(), report.errors.end());
  loaded.errors.assign_range(report.errors | std::views::transform(format_error));
  if (!loaded.errors.empty()) loaded.policy.reset();
  loaded.files = std::move(report.files);
  return loaded;
}

}  // namespace

Loaded load(const std::string& path, const Overrides& overrides) {
  LoadReport report;
  const auto text = read_config_file(path, report);
  return load_with(std::move(report), text, path, overrides);
}

Loaded load_text(const std::string& text, const std::string& path, const Overrides& overrides) {
  return load_with({}, text, path, overrides);
}

std::expected<std::optional<admin::AdminSettings>, std::vector<std::string>> load_admin(
    const std::string& path) {
  LoadReport report;
  std::optional<admin::AdminSettings> settings;
  if (const auto text = read_config_file(path, report)) {
    const Document document(path, *text, report);
    const Value root(document.root());
    const Value admin = root.find("admin");
    const bool has_keys = root.is_map() && !root.entries().empty();
    // What is wrong elsewhere, such as a variable that this shell lacks, does not matter.
    std::erase_if(report.errors, [&](const LoadReport::Error& error) {
      return admin ? !is_about(admin, error) : has_keys;
    });
    if (admin) settings = read_admin(admin, {});
  }
  if (report.errors.empty()) return settings;
  return std::unexpected(report.errors | std::views::transform(format_error) |
                         std::ranges::to<std::vector>());
}

}  // namespace penstock::config
