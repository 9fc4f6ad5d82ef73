#include <random>

#include "http/path.hpp"
#include "support/catch.hpp"
#include "support/gateway.hpp"

namespace penstock::testing {

TEST_CASE("the most specific route wins, in any order") {
  std::vector<std::string> routes{
      "{path: /}",
      "{path: /api}",
      "{path: /api, exact: true, name: index}",
      "{path: /api, methods: [post, put]}",
      "{path: /api, methods: PUT}",
      "{path: /api/users/me}",
      "{path: '/api/users/{id}'}",
      "{path: '/api/users/{id}/posts', methods: GET}",
      "{host: '*.example.com', path: /api}",
      "{host: '*.eu.example.com'}",
      "{host: Admin.Example.com, path: /panel}",
  };
  std::ranges::shuffle(routes, std::mt19937(GENERATE(1, 2, 3)));
  std::string yaml = "routes:\n";
  for (const std::string& route : routes) yaml += "  - " + route + "\n";
  Gateway gateway(yaml);
  const auto route = [&](const char* method, const char* target, const std::string& host = "x") {
    return gateway.call({target, {"Host: " + host}, method})->route();
  };

  CHECK(route("GET", "/apiary") == "/");
  CHECK(route("GET", "/api/?x=/api/users/me") == "index");
  CHECK(route("GET", "/api/x") == "/api");
  CHECK(route("POST", "/api/x") == "POST,PUT /api");
  CHECK(route("PUT", "/api/x") == "PUT /api");
  CHECK(route("GET", "/api/users/me") == "/api/users/me");
  CHECK(route("GET", "/api/users/7") == "/api/users/{id}");
  CHECK(route("HEAD", "/api/users/me/posts") == "/api/users/{id}/posts");
  CHECK(route("DELETE", "/api/users/7/posts") == "/api/users/{id}");
  CHECK(route("GET", "/api/users/me", "a.b.EXAMPLE.com.:8443") == "*.example.com/api");
  CHECK(route("GET", "/api", "a.eu.example.com") == "*.eu.example.com/");
  CHECK(route("GET", "/api", "example.com") == "index");
  CHECK(route("GET", "/panel", "admin.example.com") == "admin.example.com/panel");
  CHECK(route("GET", "/api", "admin.example.com") == "*.example.com/api");
}

TEST_CASE("a request that no route takes gets 404") {
  Gateway gateway("routes: [{path: /api, methods: GET}]");
  CHECK(gateway.call({"/other"})->status() == 404);
  CHECK(gateway.call({.target = "/api", .method = "POST"})->status() == 404);
  CHECK(gateway.call({.target = "*", .method = "OPTIONS"})->status() == 404);
}

TEST_CASE("no spelling of a URL escapes its limit") {
  const std::string target = GENERATE(
      "/A/LOGIN", "/a/login/", "//a///login", "/%61/%6Cogin", "/a/./login", "/x/../a/login",
      "/x/%2e%2E/a/login", "/../a/login", "/a%2Flogin", "/a%5clogin", "/a\\login", "/a;v=1/login;x",
      "/a/login.json", "/a/login.XML", "/a/login.json;x", "/a/login#x", "/x/..;/a/login",
      "/x/..%2Fa/login", "/x//..%2Fa/login", "/a//..%2Flogin", "/a%2Flogin%2Ejson/");
  CAPTURE(target);
  Gateway gateway("routes: [{path: /}, {path: /a/login, limit: 1/h}]");
  CHECK(gateway.statuses(2, {target}) == "200 429");
  CHECK(gateway.statuses(1, {"/a/login"}) == "429");
  CHECK(gateway.statuses(1, {"/a/logins"}) == "200");
}

TEST_CASE("a counter that two readings of a path share is charged once") {
  Gateway gateway(R"(
limits: {all: 5/h}
always: all
routes: [{path: /}, {path: /export, limit: {use: all, cost: 2}}])");
  CHECK(gateway.call({"/a;b.json"})->header("X-RateLimit-Remaining") == "4");
  CHECK(gateway.call({"/export.json"})->header("X-RateLimit-Remaining") == "2");
}

TEST_CASE("a route for a .json file is not charged to the route above it") {
  Gateway gateway("routes: [{path: /, limit: 0/s}, {path: /openapi.json}]");
  CHECK(gateway.statuses(1, {"/openapi.json"}) == "200");
}

TEST_CASE("the upstream gets the target as it was spelled, but for dot segments and the prefix") {
  Gateway gateway(R"(
routes:
  - path: /
  - {path: /v1/files, strip_prefix: true}
  - {path: /v2/files, strip_prefix: /v2})");
  const auto sent = [&](const char* target) {
    return std::string(gateway.call({target})->head.target);
  };
  CHECK(sent("//A/%2f%zz;x/?q=/../%20") == "//A/%2f%zz;x/?q=/../%20");
  CHECK(sent("/a/B/../c/./%2e%2e/d?../") == "/a/d?../");
  CHECK(sent("/a/b/..") == "/a/");
  CHECK(sent("/../..") == "/");
  CHECK(sent("/a//../b") == "/a/b");
  CHECK(sent("/a/.../..b") == "/a/.../..b");
  CHECK(sent("/v1/files") == "/");
  CHECK(sent("/v1/files?a=/b") == "/?a=/b");
  CHECK(sent("//V1//%66iles/A%20b//") == "/A%20b//");
  CHECK(sent("/v1/x/../files/a") == "/a");
  CHECK(sent("/v2/files/a") == "/files/a");
}

TEST_CASE("a path is routed as the one that the upstream gets") {
  constexpr std::array pieces{"/", "/", "/", ".", "..", "%2e", "a", "B", "%2F", ";", "%"};
  std::mt19937 random(7);
  http::NormalizedPath original;
  http::NormalizedPath resolved;
  for (int round = 0; round < 3000; ++round) {
    std::string path = "/";
    for (auto count = random() % 10; count > 0; --count) path += pieces[random() % pieces.size()];
    CAPTURE(path);
    Arena arena;
    original.read(path);
    const std::string sent(http::resolve_dot_segments(path, arena));
    resolved.read(sent);
    REQUIRE_FALSE(resolved.had_dot_segments());
    REQUIRE(std::ranges::equal(original.segments(), resolved.segments()));
    REQUIRE((sent != path) == original.had_dot_segments());
  }
}

TEST_CASE("request_headers sets and removes fields") {
  Gateway gateway("routes: [{path: /, request_headers: {X-Team: blue, Cookie: '', X-Debug: }}]");
  const auto call = gateway.call({"/", {"x-team: a", "X-TEAM: b", "cookie: c", "X-Debug: 1"}});
  CHECK(call->upstream_header("X-Team") == "blue");
  CHECK(call->head.fields.size() == 1);
}

TEST_CASE("a declared length over max_body gets 413 and costs nothing") {
  Gateway gateway("routes: [{path: /, max_body: 4, limit: 1/h}]");
  CHECK(gateway.statuses(1, {.body = "12345"}) == "413");
  CHECK(gateway.statuses(2, {.body = "1234"}) == "200 429");
}

}  // namespace penstock::testing
