#include "server/key_fetcher.hpp"

#include <algorithm>

#include "base/countdown.hpp"
#include "base/log.hpp"
#include "identity/jwt_key.hpp"
#include "server/redirect.hpp"

namespace penstock::server {
namespace {

using namespace std::chrono_literals;

// For a whole fetch, with its redirects.
constexpr Duration timeout = 5s;
constexpr std::size_t max_redirects = 5;
// How soon a key that has been withdrawn stops working, unless the issuer asks for sooner.
constexpr std::chrono::seconds max_refresh_interval = 1min;
// After a failure, or for a token with a new key. Anyone can invent tokens, hence a floor.
constexpr std::chrono::seconds min_refresh_interval = 5s;
constexpr Duration poll_interval = 100ms;

// Without the query, which may hold a secret.
std::string describe(const upstream::FetchUrl& url) {
  return url.upstream.name + url.target.substr(0, url.target.find('?'));
}

Duration refresh_interval_in(const http::Fields& fields) {
  for (std::string_view list = fields.find("Cache-Control").value_or(""); !list.empty();) {
    std::string_view directive = trim(take_until(list, ','));
    if (!equals_ignoring_case(take_until(directive, '='), "max-age")) continue;
    if (const auto seconds = parse_number<std::uint32_t>(directive)) {
      return std::clamp(std::chrono::seconds(*seconds), min_refresh_interval, max_refresh_interval);
    }
  }
  return max_refresh_interval;
}

}  // namespace

KeyFetcher::KeyFetcher(upstream::PoolContext& pool_context, upstream::FetchUrl url)
    : pool_context_(pool_context),
      url_(std::move(url)),
      next_check_(pool_context.loop, [this] { check(); }),
      refresh_interval_(max_refresh_interval) {
  start_fetch();
}

void KeyFetcher::attach(const std::shared_ptr<identity::JwtVerifier>& verifier, std::size_t key_set,
                        std::function<void()> on_ready) {
  verifier_ = verifier;
  key_set_ = key_set;
  verifier_->set_keys(key_set_, keys_);
  if (last_try_) return on_ready();
  on_ready_ = std::move(on_ready);
}

void KeyFetcher::check() {
  const Duration age = pool_context_.loop.now().steady - *last_try_;
  if (age >= refresh_interval_ ||
      (age >= min_refresh_interval && (verifier_->take_new_keys_hint(key_set_) || is_failing_))) {
    return start_fetch();
  }
  next_check_.set(poll_interval);
}

void KeyFetcher::start_fetch() {
  request_.reset();
  urls_requested_.assign({url_});
  pool_context_.loop.defer(request_next_url_);
}

void KeyFetcher::request_next_url() {
  const SteadyTime now = pool_context_.loop.now().steady;
  if (urls_requested_.size() == 1) fetch_deadline_ = now + timeout;
  const auto& [upstream, target] = urls_requested_.back();
  request_.emplace(pool_context_, upstream, upstream.servers.front(), target,
                   [this](const upstream::Fetch::Result& result) { on_result(result); });
  request_->start(fetch_deadline_ - now);
}

void KeyFetcher::on_result(const upstream::Fetch::Result& result) {
  if (!result.error.empty()) return fail(result.error);
  if (is_redirect(result.status)) return on_redirect();
  const auto keys = result.status < 300 ? identity::read_key_set(result.body) : std::nullopt;
  if (!keys) return fail("its answer is no set of keys");
  refresh_interval_ = refresh_interval_in(request_->reply_fields());
  update_keys(*keys);
}

void KeyFetcher::on_redirect() {
  if (urls_requested_.size() > max_redirects) return fail("it redirects more than five times");
  auto next = follow_redirect(urls_requested_.back(),
                              request_->reply_fields().find("Location").value_or(""));
  if (!next) return fail(next.error());
  urls_requested_.push_back(*std::move(next));
  pool_context_.loop.defer(request_next_url_);
}

// An empty set counts too: it is how an issuer withdraws its last key.
void KeyFetcher::update_keys(const std::vector<identity::JwtKey>& keys) {
  const bool has_changed = keys != keys_;
  if (has_changed) {
    keys_ = keys;
    verifier_->set_keys(key_set_, keys_);
    is_failing_ = false;
  }
  if (keys.empty()) return fail("it publishes no signing key");
  if (std::exchange(is_failing_, false) || has_changed) {
    log::info("jwks_url: using {} keys from {}", keys.size(), describe(url_));
  }
  end_fetch();
}

void KeyFetcher::fail(std::string_view reason) {
  if (!std::exchange(is_failing_, true)) {
    log::warn("jwks_url: {}: {}; {}", describe(urls_requested_.back()), reason,
              keys_.empty() ? "none of its tokens verifies until this is mended"
                            : "keeping the keys known");
  }
  end_fetch();
}

void KeyFetcher::end_fetch() {
  last_try_ = pool_context_.loop.now().steady;
  next_check_.set(poll_interval);
  if (on_ready_) std::exchange(on_ready_, nullptr)();
}

void KeyFetchers::attach(const config::Config& config, std::function<void()> on_ready) {
  const std::vector<upstream::FetchUrl>& urls = config.settings.key_sets;
  fetchers_.remove_if(
      [&](const KeyFetcher& one) { return !std::ranges::contains(urls, one.url()); });
  if (urls.empty()) return on_ready();
  const auto done = countdown(urls.size(), std::move(on_ready));
  for (const auto& [index, url] : std::views::enumerate(urls)) {
    const auto kept = std::ranges::find(fetchers_, url, &KeyFetcher::url);
    KeyFetcher& fetcher =
        kept != fetchers_.end() ? *kept : fetchers_.emplace_back(pool_context_, url);
    fetcher.attach(config.policy->identity.jwt, index, done);
  }
}

}  // namespace penstock::server
