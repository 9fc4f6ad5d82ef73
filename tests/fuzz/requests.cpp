// Whole requests through a real proxy, from head to access line, under generated configs.

#include <format>

#include "config/load.hpp"
#include "fuzz/target.hpp"
#include "fuzz/wire.hpp"
#include "h1/server_session.hpp"
#include "proxy/internal_server.hpp"
#include "proxy/proxy.hpp"
#include "support/gateway.hpp"

namespace penstock::fuzz {
namespace {

using namespace std::string_literals;

// An input is this many bytes that choose a config, and then what a client sends.
constexpr std::size_t choice_count = 24;

class Choices {
 public:
  explicit Choices(std::string_view bytes) : bytes_(bytes) {}

  std::string_view among(std::initializer_list<std::string_view> options) {
    const auto byte = static_cast<unsigned char>(bytes_.at(next_++));
    return options.begin()[byte % options.size()];
  }

 private:
  std::string_view bytes_;
  std::size_t next_ = 0;
};

std::string choose_limit(Choices& choices) {
  const std::string_view kind =
      choices.among({"rate: 100/h", "rate: 1/h, ban: 1h", "concurrency: 1",
                     "rate: {pro: 9/h, default: 1/h}, algorithm: sliding-window",
                     "rate: 9/h, cost: {reserve: 2, from: 'json:n'}", "rate: 1/h, dry_run: true"});
  const std::string_view per = choices.among(
      {"all", "ip", "client", "[route, client]", "'path:id'", "'header:K', missing: reject",
       "'query:k', missing: skip", "'cookie:k'", "[ip, 'body:k']", "'jwt:sub'"});
  const std::string_view when =
      choices.among({"", ", when: {methods: POST}", ", when: {query: {a: 'b*'}}"});
  return std::format("{{{}, per: {}{}}}", kind, per, when);
}

// Only the routes that need a key are given the secret.
std::string choose_route(Choices& choices, std::string_view path, bool rejects_unknown) {
  const std::string_view options =
      choices.among({"", ", public: true", ", exact: true", ", strip_prefix: true",
                     ", methods: [POST]", ", exempt: [ann, '::']", ", max_body: 16"});
  const bool needs_key = rejects_unknown && !options.contains("public");
  return std::format("  - {{path: '{}', limit: {}{}{}}}\n", path, choose_limit(choices), options,
                     needs_key ? ", request_headers: {X-Secret: upstream-secret}" : "");
}

std::string choose_config(Choices choices) {
  const std::string_view unknown = choices.among({"anonymous", "reject"});
  const std::string_view key =
      choices.among({"'path:id'", "'header:K'", "['query:k', 'path:id']", "['cookie:k', 'body:k']",
                     "['jwt:sub', 'header:Authorization']"});
  const std::string_view plan_from = choices.among({"'jwt:plan'", "'path:id'", "'body:plan'"});
  const std::string_view format = choices.among({"text", "json"});
  std::string text = std::format(R"(
log: {{access: stdout, format: {}}}
admin: 127.0.0.1:0
usage_path: /usage
trusted_proxies: ['::']
jwt: {{secret: {:s>32}}}
clients:
  key: {}
  unknown: {}
  plan_from: {}
  list: [{{name: ann, keys: [anns-key], plan: pro}}, {{name: bob, keys: [bobs/key]}}]
routes:
)",
                                 format, "", key, unknown, plan_from);
  const std::array route_paths{
      choices.among({"/{id}/hook", "/{id}"}), choices.among({"/a/{id}", "/a/b/c/{id}"}),
      choices.among({"/b/{x}/{id}", "/b/{id}/feed.json"}), choices.among({"/", "/a"})};
  for (const std::string_view path : route_paths)
    text += choose_route(choices, path, unknown == "reject");
  return text;
}

// Answers at once, and counts the requests that brought the secret.
class Origin final : public http::RequestHandler {
 public:
  void on_request(http::ClientStream& stream, http::RequestHead& head) override {
    if (head.fields.find("X-Secret") == "upstream-secret") ++secrets;
    http::Reply reply{.body = R"({"n":3})"};
    reply.head.status = 200;
    reply.send_to(stream);
    stream.release();
  }

  void on_bad_request(http::ClientStream& /*stream*/, unsigned /*status*/,
                      std::string_view /*detail*/) override {
    require(false, "what is forwarded can be read as a request");
  }

  std::size_t secrets = 0;
};

// What outlasts an input.
struct Site {
  Site() {
    log::configure(log::Level::error, log::Format::text);
    access_log.write_to(telemetry::AccessLog::File("/dev/null"));
  }

  testing::Scratch folder;
  std::string socket_path = folder.path() + "/origin";
  Origin origin;
  proxy::InternalServer origin_server{
      Wire::loop(),
      net::Socket::listen(net::Endpoint::unix_path(socket_path), false),
      origin,
      {std::chrono::hours(1), std::chrono::hours(1), std::chrono::hours(1)},
      SIZE_MAX};
  telemetry::AccessLog access_log;
  telemetry::LineWriter lines{Wire::loop(), access_log};
  proxy::Proxy proxy{Wire::loop(), "penstock-fuzz"};
};

void configure(Site& site, const config::Config& config) {
  const auto& [policy, settings] = config;
  static const auto target = std::make_shared<upstream::UpstreamState>(settings.upstreams[0]);
  const auto metrics = std::make_shared<telemetry::Metrics>(policy, 1, nullptr);
  site.proxy.configure(
      policy, {target},
      std::make_unique<telemetry::Recorder>(*policy, settings.log, metrics, 0, site.lines));
}

void serve(Site& site, std::string_view bytes) {
  http::RequestHead scratch;
  Wire wire;
  new h1::ServerSession(wire.take_client(), site.proxy, scratch);
  wire.send(bytes);
  for (std::size_t round = 0; !site.proxy.is_idle() && round < 8; ++round) wire.take_received();
  wire.hang_up();
  Wire::loop().run_until([&] { return Wire::open_sessions() == 0 && site.proxy.is_idle(); });
}

// An escape could spell any letter of a key.
bool may_hold_key(std::string_view input) {
  std::string text;
  http::append_decoded(text, input);
  return to_lower(text).contains("key") || text.contains("\\u") || text.contains("eyJ") ||
         !std::ranges::all_of(text, [](unsigned char letter) { return letter < 128; });
}

void check_requests(std::string_view input) {
  if (input.size() < choice_count) return;
  static Site site;
  const upstream::ServerAddress server{site.socket_path, 0, upstream::Scheme::unix_socket,
                                       "localhost"};
  const config::Loaded loaded =
      config::load_text(choose_config(Choices(input)), "routes.yaml", {server});
  // Such as a limit per path:id on a route with no such capture.
  if (!loaded.policy) return;
  limit::Registry registry;
  loaded.policy->bind(registry);
  configure(site, loaded);

  const std::string_view requests = input.substr(choice_count);
  site.origin.secrets = 0;
  serve(site, requests);
  require(
      site.origin.secrets == 0 || may_hold_key(requests) || requests.contains("upstream-secret"),
      "no stranger's request is given the upstream's secret");
}

std::vector<std::string> request_seeds() {
  const std::array<std::string, 8> requests{
      "GET /a%2Fb%2Fc/hook.json;x HTTP/1.1\r\nHost: a\r\nReferer: http://a/b/c?k=d\r\n\r\n",
      "GET /anns-key/hook/..%2F..%2Fa\\b?a=b&k=anns-key HTTP/1.1\r\nHost: a\r\nK: anns-key\r\n\r\n",
      "POST /a/bobs%2Fkey HTTP/1.1\r\nHost: a\r\nContent-Length: "
      "24\r\n\r\nk=anns-key&plan=pro&a=bc",
      "PUT /b/x/feed.json HTTP/1.1\r\nHost: a\r\nCookie: k=x\r\nTransfer-Encoding: chunked\r\n\r\n"
      "7\r\n{\"k\":1}\r\n0\r\n\r\n"s,
      "OPTIONS /a/x HTTP/1.1\r\nHost: a\r\nOrigin: b\r\nAccess-Control-Request-Method: GET\r\n\r\n",
      "GET /usage HTTP/1.1\r\nHost: a\r\nX-Forwarded-For: 192.0.2.1\r\nK: anns-key\r\n\r\n",
      "GET /a/./b/c/d HTTP/1.1\r\nHost: a\r\nAuthorization: NTLM x\r\n\r\nGET / HTTP/1.0\r\n\r\n",
      // {"sub": "cy", "plan": ["pro"]}, signed with the config's secret.
      "GET /a/x HTTP/1.1\r\nHost: a\r\nAuthorization: Bearer eyJhbGciOiJIUzI1NiIsInR5cCI6IkpXVCJ9."
      "eyJzdWIiOiJjeSIsInBsYW4iOlsicHJvIl19.Q9dPVNPoztZOmAENnZkdNBAxVydY_2qx951Cd03Sd-w\r\n\r\n"s};
  std::vector<std::string> seeds;
  for (const std::string& request : requests) {
    for (char choice = 0; choice < 10; ++choice)
      seeds.push_back(std::string(choice_count, choice) + request);
  }
  return seeds;
}

const Target whole_requests("requests", check_requests, request_seeds());

}  // namespace
}  // namespace penstock::fuzz
