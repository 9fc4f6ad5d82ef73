#include "config/load.hpp"

#include <cstdlib>

#include "support/catch.hpp"
#include "support/gateway.hpp"

namespace penstock::testing {
namespace {

using namespace std::chrono_literals;

const std::string upstream = "upstream: http://127.0.0.1:9000\n";

std::string errors_in(const std::string& yaml) {
  std::string text;
  for (const std::string& error : config::load_text(yaml, "r.yaml").errors) text += error + "\n";
  return text;
}

config::Config loaded(const std::string& yaml) {
  REQUIRE(errors_in(yaml).empty());
  return config::load_text(yaml, "etc/r.yaml");
}

void check_sole_error(const std::string& yaml, const std::string& words) {
  const std::string errors = errors_in(yaml);
  CAPTURE(yaml, errors, words);
  CHECK(errors.contains(words));
  CHECK(std::ranges::count(errors, '\n') == 1);
}

}  // namespace

TEST_CASE("every error is listed, in order, with its position") {
  CHECK(
      errors_in(R"(listen: nowhere
upstream: http://127.0.0.1:9000
routes:
  - path: /a
    limt: 5/s
  - path: /b
    limit:
  - path: /c
    path: /d
)") ==
      R"(r.yaml:1:9: expected an address such as 8080, 127.0.0.1:8080 or "[::1]:8080", not "nowhere"
r.yaml:5:5: unknown key "limt"; did you mean "limit"?
r.yaml:7:5: expected a rate such as 5/s, 100/15min, 5000/day or unlimited, not nothing
r.yaml:9:5: "path" is already set on line 8
)");
}

TEST_CASE("a bad limit gets one error that names the cause") {
  for (const auto& [limit, words] : std::vector<std::pair<const char*, const char*>>{
           {"5", "a rate such as"},
           {"-5/s", "a rate such as"},
           {"1.5/s", "a rate such as"},
           {"1.000/s", "a rate such as"},
           {"5/0s", "a rate such as"},
           {"5/fortnight", "a rate such as"},
           {"99999999999999999999/s", "a rate such as"},
           {"5/3months", "must be one month"},
           {"pace", "the name of an entry"},
           {"{per: ip}", "\"rate\" is missing"},
           {"{rtae: 5/s}", "did you mean \"rate\""},
           {"{rate: 5/s, algorithm: sliding-windw}", "did you mean \"sliding-window\""},
           {"{rate: 5/s, burst: 3}", "is for the token-bucket"},
           {"{rate: 5/s, algorithm: sliding-window, cells: 0}", "from 1 to 100"},
           {"{rate: 5/s, concurrency: 2}", "does not go with"},
           {"{rate: 5/s, jitter: 2s}", "at most the limit's period"},
           {"{rate: 5/s, max_wait: 5}", "a duration such as"},
           {"{rate: 5/s, ban: 1h}", "lock everyone out"},
           {"{rate: 5/s, per: user}", "header:NAME"},
           {"{rate: 5/s, per: {header: X}}", "no space after the colon"},
           {"{rate: 5/s, per: ip/33}", "ip/24/56"},
           {"{rate: 5/s, per: 'path:id'}", "has no {id}"},
           {"{rate: 5/s, per: client}", "top-level \"clients\""},
           {"{rate: 5/s, per: 'jwt:sub'}", "top-level \"jwt\""},
           {"{rate: 5/s, count_statuses: 42}", "a status such as"},
           {"{rate: 5/s, cost: {reserve: 1, from: usage}}", "json:FIELD"},
           {"{rate: 5/h, timezone: UTC}", "a day, week or month"},
           {"{rate: 5/day, timezone: Mars/Olympus}", "unknown time zone"},
           {"{rate: 5/day, timezone: ../zoneinfo/UTC}", "unknown time zone"},
           {"{rate: 5/day, reset_day: 3}", "of a month"},
           {"[5/s, 6/s]", "give one a \"name\""},
       }) {
    check_sole_error(upstream + with_limit(limit), words);
  }
}

TEST_CASE("a bad route or setting gets one error that names the cause") {
  for (const auto& [yaml, words] : std::vector<std::pair<const char*, const char*>>{
           {"routes: []", "at least one route"},
           {"routs: []", "did you mean \"routes\""},
           {"routes: [{path: api}]", "begins with a slash"},
           {"routes: [{path: /api/*}]", "needs no *"},
           {"routes: [{path: '/users/:id'}]", "/users/{id}"},
           {"routes: [{path: '/a?b'}]", "no query"},
           {"routes: [{path: /a}, {path: /A/}]", "the same requests"},
           {"routes: [{path: '/{a}'}, {path: '/{b}'}]", "the same requests"},
           {"routes: [{path: /a, name: x}, {path: /b, name: x}]", "two routes are called"},
           {"routes: [{path: /, methods: [POTS]}]", "did you mean \"POST\""},
           {"routes: [{host: 'a.test:80'}]", "no port"},
           {"routes: [{path: /, upstream: 'http://a/b'}]", "no path"},
           {"routes: [{path: /a, strip_prefix: /b}]", "the route's own path"},
           {"routes: [{path: /, max_body: lots}]", "a size such as"},
           {"routes: [{path: /, request_headers: {A: \"x\\ny\"}}]", "line breaks"},
           {"routes: [{path: /, request_headers: {Content-Length: 1}}]", "cannot be changed"},
           {"routes: [{path: /, timeouts: {idle: 1s}}]", "at the top level"},
           {"routes: [{path: /, except: pace}]", "unknown entry"},
           {"routes: [{path: /, exempt: nobody}]", "a listed client's name"},
           {"routes: [{path: /}]\nworkers: 0", "from 1 to"},
           {"routes: [{path: /}]\nlisten: [80, '127.0.0.1:80']", "listed twice"},
           {"routes: [{path: /}]\nUpstream: http://b", "already set"},
           {"routes: [{path: /}]\n---\nworkers: 1", "second YAML document"},
           {"routes: [{path: /}]\nx-a: &a [*a]", "inside the value"},
           {"routes: [{path: '${PENSTOCK_TEST_UNSET}'}]", "PENSTOCK_TEST_UNSET is not set"},
           {"routes:\n\t- path: /", "not tabs"},
           {"routes:\u00a0[{path: /}]", "r.yaml:2:1: this line has a no-break space"},
           {"routes: [{path: /a/{id}}]", "quote any value"},
           {"routes: [{path: /}]\njwt: {issuer: x}", "needs a \"secret\""},
           {"routes: [{path: /}]\njwt: {public_key: absent.pem}", "cannot read absent.pem"},
       }) {
    check_sole_error(upstream + yaml, words);
  }
  check_sole_error("routes: [{path: /a}, {path: /b}]", "no \"upstream\"");
  check_sole_error("# nothing yet\n", "r.yaml: the file is empty");
  check_sole_error(std::string(5000, '['), "nested too deeply");
}

TEST_CASE("bad clients get one error, which never shows a key") {
  const auto with_clients = [](const std::string& list, const std::string& rate = "5/s") {
    return upstream + "clients: {key: 'header:K', list: " + list + "}\n" +
           with_limit("{name: pace, per: client, rate: " + rate + "}");
  };
  const std::string one = "[{name: a, keys: secret, plan: pro}]";
  for (const auto& [yaml, words] : std::vector<std::pair<std::string, const char*>>{
           {with_clients("[{name: a, keys: secret}, {name: b, keys: secret}]"), "belongs to \"a\""},
           {with_clients("[{name: a, keys: x}, {name: a, keys: secret}]"), "already called"},
           {with_clients("[{name: a, keys: 'sha256:secret'}]"), "64 hexadecimal"},
           {with_clients("[secret]"), "expected a client"},
           {with_clients("[{name: a, keys: secret, rates: {pase: 1/s}}]"), "mean \"pace\""},
           {with_clients("[{name: a, keys: secret, rates: {pace: 1/h}}]"), "the same period"},
           {with_clients(one, "{pro: 1/s}"), "add \"anonymous\""},
           {with_clients(one, "{anonymous: 1/s}"), "the plan \"pro\""},
           {with_clients(one, "{default: 1/s, pro: 1/h}"), "the same period"},
       }) {
    check_sole_error(yaml, words);
    CHECK_FALSE(errors_in(yaml).contains("secret"));
  }
}

TEST_CASE("aliases that multiply are refused quickly") {
  std::string yaml = "x-0: &a0 [a, a, a, a, a, a, a, a, a, a]\n";
  for (int level = 1; level < 30; ++level) {
    const std::string alias = "*a" + std::to_string(level - 1);
    yaml += "x-" + std::to_string(level) + ": &a" + std::to_string(level) + " [" + alias;
    for (int count = 0; count < 9; ++count) yaml += ", " + alias;
    yaml += "]\n";
  }
  check_sole_error(yaml, "aliases written out");
}

TEST_CASE("rates are read as people write them") {
  for (const auto& [text, quota, period] :
       std::vector<std::tuple<const char*, limit::Units, Duration>>{
           {"10/100ms", 10, 100ms},
           {"100 PER Minute", 100, 1min},
           {"100 / 15m", 100, 15min},
           {"010/sec", 10, 1s},
           {"10,000/Day", 10'000, 24h},
           {"1_000 per 2 hours", 1000, 2h},
           {"1.5M/week", 1'500'000, 168h},
           {"20k/1.5h", 20'000, 90min},
       }) {
    const auto [policy, settings] = loaded(upstream + with_limit(text));
    CHECK(policy->limits[0].allowance.quota == quota);
    CHECK(policy->limits[0].shape.period == period);
  }
  CHECK(loaded(upstream + with_limit("Unlimited")).policy->routes[0].limits.empty());
}

TEST_CASE("anchors, merges, variables, letter case and Windows line ends all work") {
  setenv("PENSTOCK_TEST_RATE", "7", 1);
  const auto [policy, settings] = loaded(
      "\xEF\xBB\xBFUpstream: HTTP://Api.Test:${PENSTOCK_TEST_UNSET:-81}/\r\n"
      "x-base: &base {rate: 1/h, Algorithm: Token_Bucket}\r\n\r\n"
      "timeouts: {connect: 2s, stall: 1min}\r\n"
      "routes:\r\n"
      "  - path: /a\r\n"
      "    max-body: 1.5 MiB\r\n"
      "    timeouts: {stall: 3s}\r\n"
      "    request_headers: {A: '$${x}'}\r\n"
      "    limit:\r\n"
      "      rate: ${PENSTOCK_TEST_RATE}/s\r\n"
      "      <<: *base\r\n");
  const admission::Route& route = policy->routes[0];
  CHECK(settings.upstreams[0].servers[0].host == "api.test");
  CHECK(settings.upstreams[0].servers[0].port == 81);
  CHECK(route.max_body == 3U << 19);
  CHECK(route.action.timeouts.connect == 2s);
  CHECK(route.action.timeouts.stall == 3s);
  CHECK(route.action.request_headers[0].value == "${x}");
  CHECK(route.limits[0].limit->allowance.quota == 7);
  CHECK(route.limits[0].limit->shape.algorithm == limit::Algorithm::token_bucket);
}

TEST_CASE("public is an error where it would mislead") {
  check_sole_error(upstream + "routes: [{path: /, public: false}]", "unknown: reject");
  check_sole_error(upstream + R"(
clients: {key: 'header:K', unknown: reject, list: [{name: ann, keys: [k], plan: pro}]}
routes: [{path: /, public: true, limit: {per: client, rate: {pro: 1/h}}}])",
                   "callers without a known key have no rate");
}

TEST_CASE("files are found beside the config, and all are listed for watching") {
  const Scratch scratch;
  const std::string path = scratch.write(
      "routes.yaml", upstream + "state_dir: state\nclients: {key: 'header:K', file: c.json}\n" +
                         with_limit("1/s"));
  const config::Loaded missing = config::load(path);
  CHECK_FALSE(missing.policy);
  CHECK(missing.files == std::vector{path, scratch.path() + "/c.json"});

  const identity::KeySource header_k{identity::KeySource::Kind::header, "K"};
  scratch.write("c.json", "[\n\t{\"name\": \"a\", \"keys\": [\"k\"]}\n]");
  const config::Loaded whole = config::load(path);
  REQUIRE(whole.errors.empty());
  CHECK(whole.policy->identity.clients.with_key(header_k, "k")->name == "a");
  CHECK(whole.settings.state_dir == scratch.path() + "/state");

  scratch.write("c.json", "[\r{\"name\": \"\\u00e9\\ud83d\\ude00\",\r\"keys\": \"k\"}]\r");
  REQUIRE(config::load(path).errors.empty());
  CHECK(config::load(path).policy->identity.clients.with_key(header_k, "k")->name ==
        "\u00e9\U0001f600");

  scratch.write("c.json", "[{\"name\": \"a\"}]");
  CHECK(config::load(path).errors ==
        std::vector{scratch.path() + "/c.json:1:2: \"keys\" is missing"});
  CHECK(config::load(scratch.path()).errors ==
        std::vector{scratch.path() + ": cannot read it: Is a directory"});
}

TEST_CASE("off, none and false all turn a setting off") {
  const std::string word = GENERATE("off", "None", "false");
  std::string yaml =
      upstream + "routes: [{path: /, max_body: " + word + "}]\nlog: {access: " + word + "}\n";
  for (const char* key : {"store", "admin", "state_dir", "usage_path", "limit_headers"}) {
    yaml.append(key).append(": ").append(word).append("\n");
  }
  const auto [policy, settings] = loaded(yaml);

  CHECK_FALSE((settings.store || settings.admin || settings.log.access));
  CHECK_FALSE((settings.state_dir || policy->usage_path || policy->sends_ietf_fields));
}

TEST_CASE("a setting that could have no effect is an error") {
  check_sole_error(upstream + with_limit("{rate: 5/s, missing: reject}"), "needs a \"per\"");
  check_sole_error(upstream + with_limit("{concurrency: 2, timezone: UTC}"),
                   "is for a fixed window");
  check_sole_error(upstream + with_limit("{rate: 5/s, per: []}"), "the list is empty");
  check_sole_error(upstream + with_limit("{rate: 5/s, per: [all, ip]}"), "stands alone");
  check_sole_error(upstream + "limit_headers: [none, ietf]\n" + with_limit("5/s"), "stands alone");
  check_sole_error(upstream + with_limit("{rate: 5/s, name: built-in}"), "choose another name");
}

}  // namespace penstock::testing
