#include <cstdlib>

#include "admission/describe.hpp"
#include "base/duration.hpp"
#include "config/load.hpp"
#include "fuzz/target.hpp"
#include "support/gateway.hpp"

namespace penstock::fuzz {
namespace {

// These keys make the loader open whichever file they name.
bool may_name_file(std::string_view input) {
  const std::string text = to_lower(input);
  return std::ranges::any_of(std::array{"file", "tls", "public_key"},
                             [&](const char* key) { return text.contains(key); });
}

void check_duration(std::string_view text) {
  const auto duration = parse_duration(text);
  if (!duration || *duration % std::chrono::milliseconds(1) != Duration()) return;
  require(parse_duration(short_text(*duration)) == duration &&
              parse_duration(long_text(*duration)) == duration,
          "a duration is read back as itself");
}

void check_reply(const testing::Call& call) {
  for (const http::Field& field : call.reply.head.fields) {
    require(http::is_token(field.name) && http::is_field_value(field.value),
            "no config puts a bad field in a reply");
  }
  for (const http::Field& field : call.head.fields) {
    require(http::is_token(field.name) && http::is_field_value(field.value),
            "no config puts a bad field in a request");
  }
}

// Whatever loads must be fit to describe and to serve.
void check_serving(const std::shared_ptr<admission::Policy>& policy) {
  testing::Gateway gateway("routes: [{path: /}]");
  policy->bind(gateway.registry);
  gateway.policy = policy;
  for (const admission::Route& route : policy->routes) {
    for (const auto& [limit, terms] : route.limits) {
      require(!admission::describe(*limit, limit->allowance).empty() &&
                  !admission::describe_worst_burst(*limit).empty(),
              "a limit can be put into words");
      admission::describe_details(*limit, terms);
    }
    for (const Duration pause : {Duration(), Duration(), Duration(std::chrono::days(40))}) {
      gateway.pass(pause);
      check_reply(*gateway.call({route.path, {"Host: a", "K: k"}}));
    }
  }
}

void check_config(std::string_view input) {
  // So that an input does the same everywhere, and no secret ends up in a report.
  clearenv();
  check_duration(input);
  if (may_name_file(input)) return;
  const bool is_one_line = !input.contains('\n');
  const std::string text(input);
  const config::Loaded loaded = config::load_text(is_one_line ? testing::with_limit(text) : text,
                                                  "routes.yaml", {upstream::ServerAddress{"a", 1}});
  require((loaded.policy == nullptr) != loaded.errors.empty(), "it loads, or says why not");
  for (const std::string& error : loaded.errors) {
    require(error.starts_with("routes.yaml:") && !error.contains('\n'),
            "an error is one line that names the file");
  }
  if (loaded.policy) check_serving(loaded.policy);
}

// A single line stands for the `limit` of a config's only route.
const Target configs(
    "config", check_config,
    {"1.5h", "100 per minute", "1.5M/month",
     "{rate: 10_000/15min, algorithm: token-bucket, burst: 5, per: [ip/24/56, header:K], ban: 1h}",
     "{rate: 2/100ms, algorithm: sliding-window, cells: 3, max_wait: 1s, max_keys: 1k, name: a}",
     "{rate: 1/day, timezone: UTC, jitter: 1s, count_statuses: [401, 2xx], dry_run: true}",
     "{rate: 9/week, align: first-request, cost: {reserve: 2, from: [json:a.b, header:C]}}",
     "{concurrency: 2, per: body:a, missing: shared, when: {methods: GET, header: {K: \"*\"}}}",
     R"(listen: ["[::1]:80", {address: 81, proxy_protocol: true}]
trusted_proxies: 10.0.0.0/8
store: {url: "redis://u:p%40@h:1/2", timeout: 5ms, on_failure: deny}
upstreams: {u: {servers: [http://a:1, "unix:/b"], health_check: /c, host: d}}
timeouts: {idle: "${A:-5s}"}
usage_path: /usage
refusal: {status: 503, content_type: text/plain, body: no}
routes:
  - {path: "/a/{id}", host: "*.b", upstream: u, limit: {rate: 1/s, per: path:id}, max_body: 1MiB}
  - {path: /b, methods: [GET], strip_prefix: true, request_headers: {A: b}, limit: 0/s}
)",
     R"(x-base: &base {per: client}
jwt: [{issuer: i, secret: ssssssssssssssssssssssssssssssss, audience: a, prefix: p}]
clients:
  key: [header:K, jwt:sub]
  list: [{name: a, keys: k, plan: pro, reset_day: 31, rates: {m: 2/month}}]
limits: {m: {<<: *base, rate: {pro: unlimited, default: 1/month}}}
always: m
routes:
  - {path: /, limit: {use: m, cost: 2}}
  - {path: /a, except: m, exempt: [a, "::1"], exact: true, public: true}
)"});

}  // namespace
}  // namespace penstock::fuzz
