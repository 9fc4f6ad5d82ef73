#pragma once

#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "routing/methods.hpp"

namespace penstock::routing {

// The requests that a route takes.
struct RouteMatch {
  struct Segment {
    // Decoded and in lower case. For a capture, its name.
    std::string text;
    bool captures = false;
  };

  // Lower case; may begin with "*."; empty for any host.
  std::string host;
  std::vector<Segment> segments;
  bool exact = false;
  Methods methods;

  bool takes_host(std::string_view normalized_host) const;
  // The position of the segment that `{name}` captures.
  std::optional<std::size_t> capture(std::string_view name) const;
};

// Finds the most specific route, at a cost that does not depend on how many there are.
class Router {
 public:
  Router();
  Router(Router&&) noexcept;
  Router& operator=(Router&&) noexcept;
  ~Router();

  // Returns the route that this one cannot be told from, if any, and then adds nothing.
  std::optional<std::size_t> add(const RouteMatch& match, std::size_t route);

  // Takes a host and segments as http/path.hpp normalizes them.
  std::optional<std::size_t> find(std::string_view host, std::span<const std::string_view> segments,
                                  std::string_view method) const;

  bool tells_hosts_apart() const { return longest_host_ > 0; }

 private:
  struct Node;
  struct Search;

  // Its children are the hosts, and theirs the first segments.
  std::unique_ptr<Node> hosts_;
  std::unique_ptr<Node> any_host_;
  std::size_t longest_host_ = 0;
};

}  // namespace penstock::routing
