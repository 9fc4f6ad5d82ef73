#include <unistd.h>

#include <ctime>
#include <format>
#include <fstream>
#include <set>

#include "admin/handlers.hpp"
#include "base/unicode.hpp"
#include "limit/counters.hpp"

namespace penstock::admin {
namespace {

using admission::Outcome;
using telemetry::Count;
using telemetry::Histogram;
using telemetry::RouteCounts;

std::string label(std::string_view name, std::string_view value) {
  std::string text = std::string(name) + "=\"";
  for (const char character : as_valid_utf8(value)) {
    if (character == '"' || character == '\\' || character == '\n') text += '\\';
    text += character == '\n' ? 'n' : character;
  }
  return text + '"';
}

class MetricsWriter {
 public:
  // A name that ends in _total is a counter's, and any other a gauge's, unless `type` says.
  void begin(std::string_view name, std::string_view help, std::string_view type = {}) {
    if (type.empty()) type = name.ends_with("_total") ? "counter" : "gauge";
    name_ = name;
    text_ += std::format("# HELP {0} {1}\n# TYPE {0} {2}\n", name, help, type);
  }

  void add(std::string_view labels, auto value, std::string_view suffix = {}) {
    text_.append(name_).append(suffix);
    if (!labels.empty()) text_.append("{").append(labels).append("}");
    text_.append(" ").append(std::format("{}", value)).append("\n");
  }

  void add_single(std::string_view name, std::string_view help, auto value) {
    begin(name, help);
    add({}, value);
  }

  const std::string& text() const { return text_; }

 private:
  std::string text_;
  std::string_view name_;
};

struct LabelledRoute {
  std::string labels;
  const admission::Route* route;
};

std::vector<LabelledRoute> labelled_routes(const admission::Policy& policy) {
  std::vector<LabelledRoute> routes;
  routes.reserve(policy.routes.size() + 1);
  for (const auto& route : policy.routes) routes.push_back({label("route", route.name), &route});
  routes.push_back({label("route", ""), nullptr});
  return routes;
}

// Only the two main series of a route exist before they have counted anything.
void add_requests(MetricsWriter& out, const telemetry::Metrics& metrics,
                  const std::vector<LabelledRoute>& routes) {
  out.begin("penstock_requests_total", "Requests, by what the gateway decided.");
  for (const auto& [labels, route] : routes) {
    for (const auto [index, name] : std::views::enumerate(admission::outcome_names)) {
      const auto outcome = static_cast<Outcome>(index);
      const std::uint64_t count = metrics.requests(route, outcome);
      if (count == 0 && (route == nullptr || outcome > Outcome::limited)) continue;
      out.add(std::format(R"({},outcome="{}")", labels, name), count);
    }
  }
  out.begin("penstock_responses_total", "Responses, the gateway's own included, by status class.");
  for (const auto& [labels, route] : routes) {
    for (std::size_t index = 0; index < 5; ++index) {
      const std::uint64_t count = metrics.of(route).total(
          [&](const RouteCounts& counts) -> const Count& { return counts.status_classes[index]; });
      if (count > 0) out.add(std::format(R"({},class="{}xx")", labels, index + 1), count);
    }
  }
}

void add_histograms(MetricsWriter& out, const telemetry::Metrics& metrics,
                    const std::vector<LabelledRoute>& routes, Histogram RouteCounts::* member) {
  std::vector<std::string> bounds;
  bounds.reserve(Histogram::bounds.size() + 1);
  for (const auto bound : Histogram::bounds) {
    bounds.push_back(std::format(R"(,le="{}")", static_cast<double>(bound) / 1e6));
  }
  bounds.emplace_back(R"(,le="+Inf")");

  for (const auto& [labels, route] : routes) {
    Histogram sum;
    metrics.of(route).for_each([&](const RouteCounts& counts) { sum.add(counts.*member); });
    if (std::ranges::none_of(sum.buckets, &Count::get)) continue;
    std::uint64_t count = 0;
    for (std::size_t index = 0; index < bounds.size(); ++index) {
      out.add(labels + bounds[index], count += sum.buckets[index].get(), "_bucket");
    }
    out.add(labels, static_cast<double>(sum.microseconds.get()) / 1e6, "_sum");
    out.add(labels, count, "_count");
  }
}

void add_limits(MetricsWriter& out, const telemetry::Metrics& metrics) {
  using admission::Limit;
  using limit::Event;
  using telemetry::LimitCounts;
  const std::vector<const Limit*> limits = metrics.policy().every_limit();
  std::vector<std::string> labels(limits.size());
  for (const Limit* limit : limits) labels[limit->position] = label("limit", limit->name);
  const auto add = [&](std::string_view name, std::string_view help, auto value_of) {
    out.begin(name, help);
    for (const Limit* limit : limits) out.add(labels[limit->position], value_of(*limit));
  };
  const auto tally_of = [](Event event) {
    return [event](const Limit& limit) { return limit.counters->events().total(event); };
  };
  add("penstock_limit_admitted_total", "Requests that were charged to the limit and forwarded.",
      [&](const Limit& limit) { return metrics.of(limit).total(&LimitCounts::admitted); });
  add("penstock_limit_refused_total", "Requests that the limit had no room for.",
      [&](const Limit& limit) { return metrics.of(limit).total(&LimitCounts::refused); });
  add("penstock_limit_would_refuse_total", "Requests that a dry run would have refused.",
      tally_of(Event::would_refuse));
  add("penstock_limit_missing_cost_total", "Responses that did not give their cost.",
      tally_of(Event::missing_cost));
  add("penstock_limit_overflow_total", "Requests that shared a counter, as the limit was full.",
      tally_of(Event::overflow));
  add("penstock_limit_keys", "Counters that this node holds.",
      [](const Limit& limit) { return limit.counters->size(); });
  add("penstock_limit_max_keys", "The most counters that this node will hold.",
      [](const Limit& limit) { return limit.counters->max_keys(); });
}

void add_upstreams(MetricsWriter& out, const GatewayView& view) {
  out.begin("penstock_upstream_server_up", "0 if the server fails requests or its health check.");
  // A server may be listed twice, to give it twice the load.
  std::set<std::string> seen;
  for (const auto& state : view.upstreams) {
    const upstream::UpstreamSettings& upstream = state->settings;
    for (std::size_t index = 0; index < upstream.servers.size(); ++index) {
      const auto [labels, is_new] = seen.insert(label("upstream", upstream.name) + "," +
                                                label("server", upstream.servers[index].url));
      if (is_new) out.add(*labels, +state->health[index].is_up());
    }
  }
}

void add_store(MetricsWriter& out, const shared::StoreStatus& store) {
  out.add_single("penstock_store_up", "0 while any part of the store cannot be used.",
                 +store.is_up());
  out.add_single("penstock_store_outages_total", "Times that the store went down.",
                 store.outages.load());
  out.add_single("penstock_store_failed_calls_total", "Calls that failed or timed out.",
                 store.failed_calls.load());
  out.add_single("penstock_store_fallbacks_total", "Decisions that fell to on_failure.",
                 store.fallbacks.load());
  out.add_single("penstock_store_dropped_adjustments_total",
                 "Charges and refunds that never reached the store.",
                 store.dropped_adjustments.load());
}

void add_gateway(MetricsWriter& out, const GatewayView& view) {
  if (const auto is_saving = view.is_saving()) {
    out.add_single("penstock_state_saving", "0 while the state file cannot be written.",
                   +*is_saving);
  }
  out.add_single("penstock_config_last_reload_successful", "0 if the last reload was rejected.",
                 +view.reload_errors.empty());
  out.add_single("penstock_config_last_reload_success_timestamp_seconds",
                 "When the config in use was loaded.", epoch_seconds(view.last_good_reload));
  out.add_single("penstock_connections", "Client connections.", view.count_connections());
  out.add_single("penstock_max_connections", "The bound on client connections.",
                 view.max_connections);
  out.add_single("penstock_connections_refused_total",
                 "Newcomers that were turned away at max_connections.",
                 view.count_refused_connections());
  out.add_single("penstock_buffer_memory_bytes", "Memory held for connections and requests.",
                 view.memory.total());
  out.add_single("penstock_buffer_memory_limit_bytes", "The bound on it, buffer_memory.",
                 view.memory.limit());
  out.add_single("penstock_buffer_memory_refusals_total",
                 "Requests and connections that were given up for lack of memory.",
                 view.memory.refusals.load());
  out.add_single("penstock_access_log_dropped_lines_total", "Lines that could not be written.",
                 view.access_log.dropped_lines());
  out.begin("penstock_build_info", "Always 1.");
  out.add(label("version", PENSTOCK_VERSION), 1);
}

void add_process(MetricsWriter& out, const GatewayView& view) {
  long pages = 0;
  long resident_pages = 0;
  std::ifstream("/proc/self/statm") >> pages >> resident_pages;
  out.add_single("process_start_time_seconds", "When the process started.",
                 epoch_seconds(view.started));
  out.add_single("process_cpu_seconds_total", "User and system CPU time.",
                 static_cast<double>(std::clock()) / CLOCKS_PER_SEC);
  out.add_single("process_resident_memory_bytes", "Resident memory.",
                 resident_pages * sysconf(_SC_PAGESIZE));
}

}  // namespace

void serve_metrics(AdminRequest& request, const GatewayView& view) {
  MetricsWriter out;
  const telemetry::Metrics& metrics = *view.metrics;
  const std::vector<LabelledRoute> routes = labelled_routes(view.policy());
  add_requests(out, metrics, routes);
  out.begin("penstock_request_duration_seconds",
            "From the arrival of a forwarded request to the end of its response.", "histogram");
  add_histograms(out, metrics, routes, &RouteCounts::duration);
  out.begin("penstock_upstream_response_seconds",
            "From forwarding a request to the head of its response.", "histogram");
  add_histograms(out, metrics, routes, &RouteCounts::upstream_response);
  add_limits(out, metrics);
  add_upstreams(out, view);
  if (view.store != nullptr) add_store(out, *view.store);
  add_gateway(out, view);
  add_process(out, view);
  request.answer(200, "text/plain; version=0.0.4; charset=utf-8", out.text());
}

}  // namespace penstock::admin
