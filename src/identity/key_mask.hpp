#pragma once

#include <set>
#include <string_view>
#include <vector>

#include "http/path.hpp"
#include "identity/request_values.hpp"
#include "identity/settings.hpp"
#include "routing/router.hpp"

namespace penstock::identity {

// Makes a request fit for a log, by putting a placeholder such as `*1a2b3c4d5e6f` wherever any
// limit could read a key. Equal keys get equal placeholders, so the log can still be replayed. For
// one thread; what it returns lies in the arena that it is given.
class KeyMask {
 public:
  KeyMask(const IdentitySettings& settings, const Digester& digester);

  // Every other source that a key is read from, and then every route.
  void add_source(const KeySource& source);
  void add_route(const routing::RouteMatch& route);

  std::string_view target(std::string_view target, Arena& arena);
  std::string_view url(std::string_view url, Arena& arena);
  // Adds to `masked` the headers and cookies that are keys.
  void add_keys(const http::Fields& fields, http::Fields& masked, Arena& arena);

  // Makes each listed client's placeholder count as its key.
  static void unmask_clients(IdentitySettings& settings);

 private:
  std::string_view path(std::string_view path, Arena& arena);
  bool is_key(std::size_t length) const;
  std::string_view query(std::string_view query, Arena& arena);
  std::string_view placeholder(const KeySource& source, std::string_view value, Arena& arena);

  const Clients& clients_;
  const Digester digester_;
  // Where keys are read from, each once.
  std::vector<KeySource> sources_;
  // The paths that end in a key, and how many segments they have.
  routing::Router keyed_paths_;
  std::set<std::size_t> keyed_lengths_;

  ValueFinder finder_;
  http::NormalizedPath path_;
  std::string value_;
  std::string normalized_;
  std::string text_;
};

}  // namespace penstock::identity
