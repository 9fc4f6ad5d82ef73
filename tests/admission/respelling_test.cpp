#include "config/load.hpp"
#include "support/catch.hpp"
#include "support/gateway.hpp"

namespace penstock::testing {
namespace {

using namespace std::string_literals;

Ask with_body(const std::string& body, const std::string& type = "application/json") {
  return {.headers = {"Content-Type: " + type}, .method = "POST", .body = body};
}

// What the second request gets, once the first has used up its key's limit.
std::string after(const std::string& per, const Ask& first, const Ask& second) {
  Gateway gateway(with_limit("{rate: 1/h, per: '" + per + "'}"));
  REQUIRE(gateway.statuses(1, first) == "200");
  return gateway.statuses(1, second);
}

}  // namespace

TEST_CASE("an Authorization scheme has one spelling") {
  const auto sending = [](const std::string& value) {
    return Ask{"/", {"Authorization: " + value}};
  };
  CHECK(after("header:Authorization", sending("Token Key"), sending("tOKEN \t Key")) == "429");
  CHECK(after("header:Authorization", sending("Token Key"), sending("Token key")) == "200");
}

TEST_CASE("no respelling of a body escapes its key's limit") {
  const Ask plain = with_body(R"({"email":"\u00e9@x"})");
  const std::string part = "Content-Disposition: form-data; filename=\"a;name=b\"; name=\"email\"";
  for (const Ask& respelled :
       {with_body(R"({"email":"\ufeff\u00c9@X\u00a0\u3000"})"),
        with_body(R"({"email":"e\u0301@x"})"),
        with_body(R"({"a":"\ud800","b":NaN,"email":"\u00e9@x"})"),
        with_body("{\"a\":" + std::string(600, '[') + std::string(600, ']') +
                  R"(,"email":"\u00e9@x"})"),
        with_body(R"({"email":"\u00e9@x","next":"?a&email=b"})", "Application/JSON"),
        with_body("--a;b\n" + part + "\n\n\xc3\xa9@x\n--a;b--\n",
                  "multipart/form-data; boundary=\"a;b\"")}) {
    CAPTURE(respelled.body);
    CHECK(after("body:email", plain, respelled) == "429");
  }
  Ask compressed = plain;
  compressed.headers.emplace_back("Content-Encoding: gzip");
  CHECK(after("body:email", plain, compressed) == "415");
  CHECK(after("body:email", plain, with_body("{\0\"\0"s)) == "415");
}

TEST_CASE("brackets do not hide a query parameter") {
  CHECK(after("query:k", {"/?k=1"}, {"/?k%5B%5D=1"}) == "429");
}

TEST_CASE("a dry run refuses no body") {
  Gateway gateway(with_limit("{rate: 1/h, per: 'body:k', dry_run: true}"));
  CHECK(gateway.statuses(2, with_body(std::string(2 << 20, ' '))) == "200 200");
  CHECK(gateway.statuses(1, {"/", {"Content-Encoding: gzip"}, "POST", "192.0.2.1", "x"}) == "200");
}

TEST_CASE("a listed key is found in the spelling that its source gives it") {
  Gateway gateway(R"(
clients:
  key: ['header:Authorization', 'body:k']
  unknown: reject
  list: [{name: a, keys: [AbC, Token Key]}]
routes: [{path: /, limit: {rate: 9/h, per: client}}])");
  CHECK(gateway.statuses(1, with_body(R"({"k":"AbC"})")) == "200");
  CHECK(gateway.statuses(1, {"/", {"Authorization: TOKEN Key"}}) == "200");
  CHECK(gateway.statuses(1, {"/", {"Authorization: Token key"}}) == "401");
}

TEST_CASE("a limit that two readings of a path meet is listed once") {
  Gateway gateway("routes: [{path: '/u/{id}', limit: {name: user, rate: 9/h, per: 'path:id'}}]");
  gateway.call({"/u/bob"});
  CHECK(gateway.call({"/u/bob.json"})->header("RateLimit") == R"("user";r=7;t=3600)");
}

TEST_CASE("a slip in a list of clients does not print a key") {
  const auto errors = config::load_text(R"(
upstream: http://127.0.0.1:1
clients: {key: 'header:K', list: [{name: a, keys: one, sk_live_two}]}
routes: [{path: /}])",
                                        "routes.yaml")
                          .errors;
  REQUIRE(errors.size() == 1);
  CHECK(errors[0].contains("unknown key"));
  CHECK_FALSE(errors[0].contains("sk_live_two"));
}

TEST_CASE("a slip beside a secret does not print it") {
  for (const std::string slip :
       {"jwt: hunter2", "jwt: {secret:hunter2}", "store: {url: 'redis://a', password:hunter2}",
        "store: {sentinel: 'redis://:hunter2@a'}",
        "routes: [{path: /, request_headers: 'Authorization: hunter2'}]",
        "routes: [{path: /, request_headers: {Authorization:hunter2}}]"}) {
    const auto errors = config::load_text(slip, "routes.yaml").errors;
    const auto is_on_the_slip = [](const std::string& error) {
      return error.contains("a map of keys") || error.contains("space after it");
    };
    CAPTURE(errors);
    CHECK(std::ranges::any_of(errors, is_on_the_slip));
    for (const std::string& error : errors) CHECK_FALSE(error.contains("hunter2"));
  }
}

}  // namespace penstock::testing
