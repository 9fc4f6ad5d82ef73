#include <algorithm>

#include "base/text.hpp"
#include "config/sections.hpp"
#include "config/upstreams.hpp"
#include "config/url.hpp"
#include "http/path.hpp"

namespace penstock::config {
namespace {

using redis::Node;
using Layout = redis::RedisSettings::Layout;

constexpr std::uint16_t redis_port = 6379;
constexpr std::uint16_t sentinel_port = 26379;

// A password that comes from the environment is seldom escaped, so it runs to the last `@`, past
// any / ? or # at which a URL parser would stop.
void take_credentials(std::string_view& rest, Node& node) {
  const std::size_t at = rest.rfind('@');
  if (at == npos) return;
  std::string_view password = rest.substr(0, at);
  rest.remove_prefix(at + 1);
  // As in redis-cli, credentials without a colon are only a password.
  if (password.contains(':')) http::append_decoded(node.username, take_until(password, ':'));
  http::append_decoded(node.password, password);
}

// Takes redis[s]://[[USER]:PASSWORD@]HOST[:PORT][/DATABASE], and a bare HOST[:PORT] that takes
// the rest from `defaults`. No message quotes the text, since it may hold a password.
Node read_node(Value value, std::uint16_t default_port, const Node& defaults = {},
               bool needs_host = true) {
  const auto text = value.text();
  if (!text) return defaults;
  std::string_view rest = trim(*text);
  Node node = defaults;
  if (rest.contains("://")) {
    const std::string scheme = split_url(rest).scheme;
    if (scheme != "redis" && scheme != "rediss") {
      value.error("the store's URL must begin with redis://, or rediss:// for TLS");
      return defaults;
    }
    node = {.uses_tls = scheme == "rediss"};
    rest.remove_prefix(scheme.size() + 3);
    take_credentials(rest, node);
  }
  const std::string_view authority = take_until(rest, '/');
  const auto database = rest.empty() ? 0 : parse_number<unsigned>(rest);
  const auto server = parse_authority(authority, default_port);
  if (!server && (needs_host || !authority.empty())) {
    value.error("expected an address such as redis://:password@127.0.0.1:6379");
  } else if (!database) {
    value.error("only a database number may follow the address, as in redis://127.0.0.1:6379/2");
  }
  node.server = server.value_or(upstream::ServerAddress{});
  node.database = database.value_or(0);
  return node;
}

std::vector<Node> read_nodes(Value value, std::uint16_t default_port, const Node& defaults) {
  if (value && value.items().empty()) value.error("expected at least one node");
  std::vector<Node> nodes;
  for (const Value item : value.items()) nodes.push_back(read_node(item, default_port, defaults));
  return nodes;
}

void read_login(const Map& map, Node& node) {
  map["username"].text().into(node.username);
  if (!map["password"].is_empty()) map["password"].text().into(node.password);
}

void read_sentinel(const Map& map, shared::StoreSettings& store) {
  store.layout = Layout::sentinel;
  map.forbid("cluster", R"(does not go with "sentinel")");
  const Map sentinel = map["sentinel"].map({"master", "nodes", "username", "password"});
  sentinel.require("master").text().into(store.master);
  store.seeds =
      read_nodes(sentinel.require("nodes"), sentinel_port, {.uses_tls = store.primary.uses_tls});
  for (Node& node : store.seeds) read_login(sentinel, node);
}

void read_cluster(const Map& map, shared::StoreSettings& store) {
  store.layout = Layout::cluster;
  store.seeds = read_nodes(map["cluster"], redis_port, store.primary);
  if (!map["url"] && !store.seeds.empty()) store.primary = store.seeds.front();
  if (store.primary.database != 0) map["cluster"].error("a Cluster has only database 0");
  // All the nodes of a Cluster use the same credentials.
  read_login(map, store.primary);
  for (Node& node : store.seeds) {
    upstream::ServerAddress server = std::move(node.server);
    node = store.primary;
    node.server = std::move(server);
  }
}

void read_prefix(Value value, std::string& prefix) {
  value.text().into(prefix);
  if (prefix.ends_with(':')) prefix.pop_back();
  if (prefix.find_first_of("{}") != npos) {
    value.error("a prefix takes no braces, which would put every counter in one Cluster slot");
  }
}

}  // namespace

std::optional<shared::StoreSettings> read_store(Value value) {
  if (!value || value.is_off()) return std::nullopt;
  const Map map = value.map_or_first({"url", "username", "password", "tls", "sentinel", "cluster",
                                      "prefix", "timeout", "on_failure"});
  const bool is_single = !map["sentinel"] && !map["cluster"];

  shared::StoreSettings store;
  store.primary = read_node(is_single ? map.require("url") : map["url"], redis_port, {}, is_single);
  read_login(map, store.primary);
  if (map["sentinel"]) {
    read_sentinel(map, store);
  } else if (map["cluster"]) {
    read_cluster(map, store);
  }
  if (store.primary.uses_tls || std::ranges::any_of(store.seeds, &Node::uses_tls)) {
    std::shared_ptr<const tls::ClientContext> default_tls;
    store.tls = read_client_tls(map["tls"], default_tls);
  } else {
    map.forbid("tls", "is set, but the store's URL is not rediss://");
  }
  read_prefix(map["prefix"], store.prefix);
  map["timeout"].duration().into(store.timeout);
  map["on_failure"].choice({"local", "allow", "deny"}).into(store.on_failure);
  return store;
}

}  // namespace penstock::config
