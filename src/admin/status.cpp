#include <boost/json/value.hpp>

#include "admin/handlers.hpp"

namespace penstock::admin {
namespace {

namespace json = boost::json;

json::array route_totals(const telemetry::Metrics& metrics) {
  using admission::Outcome;
  json::array routes;
  for (const admission::Route& route : metrics.policy().routes) {
    std::uint64_t other = 0;
    for (std::size_t index = 0; index < admission::outcome_names.size(); ++index) {
      const auto outcome = static_cast<Outcome>(index);
      if (outcome > Outcome::limited) other += metrics.requests(&route, outcome);
    }
    routes.push_back(json::object{{"name", route.name},
                                  {"allowed", metrics.requests(&route, Outcome::allowed)},
                                  {"limited", metrics.requests(&route, Outcome::limited)},
                                  {"other", other}});
  }
  return routes;
}

json::array upstream_health(const GatewayView& view) {
  json::array upstreams;
  for (const auto& state : view.upstreams) {
    json::array servers;
    for (const upstream::ServerAddress& server : state->settings.servers) {
      servers.push_back(
          json::object{{"url", server.url}, {"up", state->health[servers.size()].is_up()}});
    }
    upstreams.push_back(json::object{{"name", state->settings.name}, {"servers", servers}});
  }
  return upstreams;
}

json::value store_health(const shared::StoreStatus* store) {
  if (store == nullptr) return nullptr;
  constexpr std::array actions{"local", "allow", "deny"};
  return json::object{
      {"up", store->is_up()},
      {"on_failure", actions.at(static_cast<std::size_t>(store->settings.on_failure))},
      {"outages", store->outages.load()},
      {"fallbacks", store->fallbacks.load()}};
}

}  // namespace

void serve_status(AdminRequest& request, const GatewayView& view) {
  const std::vector<std::string>& errors = view.reload_errors;
  const std::optional<bool> is_saving = view.is_saving();
  json::object status{{"version", PENSTOCK_VERSION},
                      {"started", epoch_seconds(view.started)},
                      {"now", epoch_seconds(request.loop().now().wall)},
                      {"connections", view.count_connections()},
                      {"max_connections", view.max_connections},
                      {"dropped_log_lines", view.access_log.dropped_lines()}};
  status["reload"] = json::object{{"ok", errors.empty()},
                                  {"time", epoch_seconds(view.last_reload)},
                                  {"errors", json::array(errors.begin(), errors.end())}};
  status["saving"] = is_saving ? json::value(*is_saving) : json::value();
  status["store"] = store_health(view.store);
  status["upstreams"] = upstream_health(view);
  status["unrouted"] = view.metrics->requests(nullptr, admission::Outcome::no_route);
  status["routes"] = route_totals(*view.metrics);
  request.answer(200, status);
}

}  // namespace penstock::admin
