#include "config/url.hpp"

#include <format>

#include "config/load.hpp"
#include "support/catch.hpp"

namespace penstock::testing {
namespace {

std::string parsed_url(std::string_view text) {
  const auto url = config::parse_url(text);
  return url ? std::format("{} {} {}", url->server.host, url->server.port, url->target) : "invalid";
}

config::Loaded load_with_setting(const std::string& line) {
  return config::load_text("upstream: http://a\nroutes: [{path: /}]\n" + line, "r.yaml");
}

}  // namespace

TEST_CASE("a URL may have what strict parsers refuse") {
  CHECK(parsed_url("HTTPS://My_App.Test") == "my_app.test 443 /");
  CHECK(parsed_url("h2c://[::1]:081?a") == "::1 81 /?a");
  CHECK(parsed_url("http://10.0.0.1.nip.io") == "10.0.0.1.nip.io 80 /");
  CHECK(parsed_url("http://a/{b}|c?d[]=100%") == "a 80 /{b}|c?d[]=100%");
}

TEST_CASE("a URL may not have what servers would read in different ways") {
  const char* const url = GENERATE("http://a:99999", "http://a:0", "http://a:", "http://u@a",
                                   "http://a%2eb", "http://a,b", "http://[v1.a]", "http://a/#b",
                                   "http://a/b c", "http:///a", "http:a", "//a", "ftp://a", "");
  CAPTURE(url);
  CHECK(parsed_url(url) == "invalid");
}

TEST_CASE("a Redis password needs no escaping") {
  for (const auto& [credentials, username, password] :
       std::vector<std::array<std::string, 3>>{{":a/b?c#d@e|[f]", "", "a/b?c#d@e|[f]"},
                                               {"u%40:100%:%2F+", "u@", "100%:/+"},
                                               {"a/b", "", "a/b"},
                                               {":x://y", "", "x://y"}}) {
    const auto loaded = load_with_setting("store: 'Redis://" + credentials + "@H:1/2'");
    REQUIRE(loaded.errors.empty());
    const redis::Node& node = loaded.settings.store->primary;
    CHECK(node.username == username);
    CHECK(node.password == password);
    CHECK(node.server.authority == "h:1");
    CHECK(node.database == 2);
  }
}

TEST_CASE("an origin has a scheme and a host, and no path or wildcard") {
  const auto loaded =
      load_with_setting("refusal: {cors_origins: ['HTTPS://A.Test/', 'chrome-extension://b']}");
  REQUIRE(loaded.errors.empty());
  CHECK(loaded.policy->refusal.cors_origins ==
        std::vector<std::string>{"https://a.test", "chrome-extension://b"});
  for (const std::string origin : {"a.test", "*", "https://*.a.test", "https://a.test/b"}) {
    CHECK(load_with_setting("refusal: {cors_origins: '" + origin + "'}").errors.size() == 1);
  }
}

}  // namespace penstock::testing
