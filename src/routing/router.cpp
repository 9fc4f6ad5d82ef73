#include "routing/router.hpp"

#include <algorithm>
#include <boost/container/small_vector.hpp>
#include <boost/unordered/unordered_flat_map.hpp>
#include <limits>

namespace penstock::routing {
namespace {

struct TextHash {
  using is_transparent = void;
  using is_avalanching = void;
  std::size_t operator()(std::string_view text) const {
    return std::hash<std::string_view>{}(text);
  }
};

// A route whose path ends at some node.
struct RouteEnd {
  std::size_t route;
  bool exact;
  Methods methods;

  // Lower for the more specific.
  auto rank() const {
    return std::pair(!exact, methods.names.empty() ? std::numeric_limits<std::size_t>::max()
                                                   : methods.names.size());
  }

  bool clashes_with(const RouteEnd& other) const {
    const auto is_shared = [&](const std::string& name) { return other.methods.contains(name); };
    return rank() == other.rank() &&
           (methods.names.empty() || std::ranges::any_of(methods.names, is_shared));
  }
};

}  // namespace

bool RouteMatch::takes_host(std::string_view normalized_host) const {
  if (host.starts_with('*')) return normalized_host.ends_with(std::string_view(host).substr(1));
  return host.empty() || host == normalized_host;
}

std::optional<std::size_t> RouteMatch::capture(std::string_view name) const {
  for (std::size_t index = 0; index < segments.size(); ++index) {
    if (segments[index].captures && segments[index].text == name) return index;
  }
  return std::nullopt;
}

struct Router::Node {
  boost::unordered_flat_map<std::string, std::unique_ptr<Node>, TextHash, std::equal_to<>> children;
  std::unique_ptr<Node> capture;
  // The most specific first. There is usually one, which so costs no further cache miss.
  boost::container::small_vector<RouteEnd, 1> route_ends;

  const Node* child(std::string_view text) const {
    if (children.empty()) return nullptr;
    const auto found = children.find(text);
    return found == children.end() ? nullptr : found->second.get();
  }

  static Node& made(std::unique_ptr<Node>& node) {
    if (!node) node = std::make_unique<Node>();
    return *node;
  }
};

// The longest match wins. Of two as long, the one that first has text where the other captures.
struct Router::Search {
  std::span<const std::string_view> segments;
  std::string_view method;
  std::optional<std::size_t> route;
  std::size_t route_depth = 0;

  void visit(const Node* node, std::size_t depth) {
    if (node == nullptr) return;
    const bool is_whole = depth == segments.size();
    for (const RouteEnd& route_end : node->route_ends) {
      if (route && depth <= route_depth) break;
      if ((is_whole || !route_end.exact) && route_end.methods.contains(method)) {
        route = route_end.route;
        route_depth = depth;
      }
    }
    if (is_whole) return;
    visit(node->child(segments[depth]), depth + 1);
    visit(node->capture.get(), depth + 1);
  }
};

Router::Router() : hosts_(std::make_unique<Node>()) {}
Router::Router(Router&&) noexcept = default;
Router& Router::operator=(Router&&) noexcept = default;
Router::~Router() = default;

std::optional<std::size_t> Router::add(const RouteMatch& match, std::size_t route) {
  // "*.example.com" is filed as ".example.com".
  const std::string host = match.host.substr(match.host.starts_with('*') ? 1 : 0);
  longest_host_ = std::max(longest_host_, host.size());
  Node* node = &Node::made(host.empty() ? any_host_ : hosts_->children[host]);
  for (const RouteMatch::Segment& segment : match.segments) {
    node = &Node::made(segment.captures ? node->capture : node->children[segment.text]);
  }

  RouteEnd route_end{route, match.exact, match.methods};
  for (const RouteEnd& other : node->route_ends) {
    if (route_end.clashes_with(other)) return other.route;
  }
  const auto place =
      std::ranges::upper_bound(node->route_ends, route_end.rank(), {}, &RouteEnd::rank);
  node->route_ends.insert(place, std::move(route_end));
  return std::nullopt;
}

std::optional<std::size_t> Router::find(std::string_view host,
                                        std::span<const std::string_view> segments,
                                        std::string_view method) const {
  Search search{segments, method};
  // The whole host, then each ending that begins with a dot.
  for (std::size_t start = 0; start < host.size() && !search.route;
       start = host.find('.', start + 1)) {
    if (host.size() - start <= longest_host_) search.visit(hosts_->child(host.substr(start)), 0);
  }
  if (!search.route) search.visit(any_host_.get(), 0);
  return search.route;
}

}  // namespace penstock::routing
