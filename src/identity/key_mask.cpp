#include "identity/key_mask.hpp"

#include <algorithm>

#include "base/text.hpp"

#include "identity/key_label.hpp"

namespace penstock::identity {
namespace {

using Kind = KeySource::Kind;

class FirstValue final : public ValueSink {
 public:
  explicit FirstValue(std::string& value) : value_(value) { value_.clear(); }
  void take(std::string_view value) override {
    if (value_.empty()) value_ = value;
  }

 private:
  std::string& value_;
};

std::string_view placeholder_of(const Digest& digest, Arena& arena) {
  return arena.join("*", Digits(KeyHandle::of(digest).bits, 16).view());
}

// A name is no secret, and any process must be able to tell whose placeholder this is.
std::string_view placeholder_of(const Client& client, Arena& arena) {
  return placeholder_of(Digester(Digester::Key{})(client.name), arena);
}

bool is_same(const KeySource& one, const KeySource& other) {
  return one.kind == other.kind &&
         (one.kind == Kind::header ? http::is_equivalent_name(one.name, other.name)
                                   : one.name == other.name);
}

}  // namespace

KeyMask::KeyMask(const IdentitySettings& settings, const Digester& digester)
    : clients_(settings.clients), digester_(digester) {
  for (const KeySource& source : settings.client_keys) add_source(source);
}

void KeyMask::add_source(const KeySource& source) {
  // The name of the site is nobody's secret, and a replay needs it to find the route.
  if (is_same(source, {Kind::header, "Host"})) return;
  if (std::ranges::none_of(sources_,
                           [&](const KeySource& known) { return is_same(known, source); })) {
    sources_.push_back(source);
  }
}

// Whatever the host and the method: a request that misses the route still has the key in it.
void KeyMask::add_route(const routing::RouteMatch& route) {
  for (const KeySource& source : sources_) {
    const auto position = source.kind == Kind::path ? route.capture(source.name) : std::nullopt;
    if (!position) continue;
    routing::RouteMatch match{.segments = route.segments, .exact = true};
    match.segments.resize(*position + 1);
    keyed_paths_.add(match, 0);
    keyed_lengths_.insert(*position + 1);
  }
}

std::string_view KeyMask::placeholder(const KeySource& source, std::string_view value,
                                      Arena& arena) {
  normalize_key(source, value, normalized_);
  const Client* const client =
      clients_.all().empty() ? nullptr : clients_.with_key(source, normalized_);
  const Digest digest = digester_(normalized_);
  if (client == nullptr) return placeholder_of(digest, arena);
  // The suffix tells a client's keys apart, for limits per header.
  return arena.join(placeholder_of(*client, arena), ".", Digits(digest.high & 0xffffff, 16).view());
}

std::string_view KeyMask::target(std::string_view target, Arena& arena) {
  const bool has_query = target.contains('?');
  const std::string_view masked = path(take_until(target, '?'), arena);
  return has_query ? arena.join(masked, "?", query(target, arena)) : masked;
}

// Split by hand: a URL parser would refuse a malformed one, whose keys must still be masked.
std::string_view KeyMask::url(std::string_view url, Arena& arena) {
  url = url.substr(0, url.find('#'));
  const std::size_t scheme_end = url.find("://");
  const std::size_t start =
      url.find_first_of("/?", scheme_end < url.find_first_of("/?") ? scheme_end + 3 : 0);
  if (start == npos) return url;
  return arena.join(url.substr(0, start), target(url.substr(start), arena));
}

std::string_view KeyMask::path(std::string_view path, Arena& arena) {
  if (keyed_lengths_.empty()) return path;
  const KeySource captured{Kind::path};
  path_.read(path);
  if (path_.had_dot_segments()) path_.read(path = http::resolve_dot_segments(path, arena));
  const auto whole_placeholder = [&] {
    return arena.join("/", placeholder(captured, path, arena));
  };
  if (path_.is_too_ambiguous()) return whole_placeholder();
  const http::PathFlags possible = path_.relevant_flags() & ~http::path_flag::extension_dropped;
  for (http::PathFlags flags = possible; flags != 0; flags = (flags - 1) & possible) {
    path_.read(path, flags);
    // Some servers find a key in it, in other segments than those written.
    if (std::ranges::any_of(keyed_lengths_, [&](std::size_t length) { return is_key(length); })) {
      return whole_placeholder();
    }
  }
  if (possible != 0) path_.read(path);
  text_.clear();
  const std::span<const std::string_view> segments = path_.segments();
  for (std::size_t length = 0; !path.empty();) {
    const std::string_view raw = take_until(path, '/');
    if (raw.empty() || ++length > segments.size()) continue;
    text_.append("/").append(is_key(length) ? placeholder(captured, segments[length - 1], arena)
                                            : raw);
  }
  return text_.empty() ? "/" : arena.copy(text_);
}

// Whether the last of so many segments of `path_` is a key.
bool KeyMask::is_key(std::size_t length) const {
  const std::span<const std::string_view> segments = path_.segments();
  return length <= segments.size() && keyed_lengths_.contains(length) &&
         keyed_paths_.find("", segments.first(length), "");
}

std::string_view KeyMask::query(std::string_view query, Arena& arena) {
  if (std::ranges::count(sources_, Kind::query, &KeySource::kind) == 0) return query;
  text_.clear();
  while (!query.empty()) {
    std::string_view pair = take_until(query, '&');
    for (const KeySource& source : sources_) {
      if (source.kind != Kind::query) continue;
      FirstValue sink(value_);
      finder_.in_query(pair, source.name, sink);
      if (value_.empty()) continue;
      pair = arena.join(pair.substr(0, pair.find('=')), "=", placeholder(source, value_, arena));
      break;
    }
    text_.append(pair).append(query.empty() ? "" : "&");
  }
  return arena.copy(text_);
}

void KeyMask::add_keys(const http::Fields& fields, http::Fields& masked, Arena& arena) {
  std::string_view cookies;
  for (const KeySource& source : sources_) {
    FirstValue sink(value_);
    if (source.kind == Kind::header) ValueFinder::in_headers(fields, source.name, sink);
    if (source.kind == Kind::cookie) finder_.in_cookies(fields, source.name, sink);
    if (value_.empty()) continue;
    const std::string_view value = placeholder(source, value_, arena);
    if (source.kind == Kind::header) {
      masked.add(http::Field{arena.copy(source.name), value});
    } else {
      cookies = arena.join(cookies, cookies.empty() ? "" : "; ", source.name, "=", value);
    }
  }
  if (!cookies.empty()) masked.add(http::Field{"Cookie", cookies});
}

void KeyMask::unmask_clients(IdentitySettings& settings) {
  Clients& clients = settings.clients;
  clients.accepts_masked_keys = true;
  Arena arena;
  for (const auto& client : clients.all()) {
    for (const KeySource& source : settings.client_keys) {
      clients.add_key(*client, source, placeholder_of(*client, arena));
    }
    arena.clear();
  }
}

}  // namespace penstock::identity
