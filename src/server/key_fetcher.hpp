#pragma once

#include <functional>
#include <list>
#include <memory>
#include <vector>

#include "config/load.hpp"
#include "identity/jwt.hpp"
#include "upstream/fetch.hpp"

namespace penstock::server {

// Keeps the keys at one `jwks_url` up to date. When a fetch fails, the last good keys stay.
class KeyFetcher {
 public:
  KeyFetcher(upstream::PoolContext& pool_context, upstream::FetchUrl url);

  const upstream::FetchUrl& url() const { return url_; }

  // Gives these keys, and later ones, to this verifier instead of the previous one. `on_ready`
  // waits for the first fetch to end: serving before then would treat every good token as missing.
  void attach(const std::shared_ptr<identity::JwtVerifier>& verifier, std::size_t key_set,
              std::function<void()> on_ready);

 private:
  void check();
  void start_fetch();
  void request_next_url();
  void on_result(const upstream::Fetch::Result& result);
  void on_redirect();
  void update_keys(const std::vector<identity::JwtKey>& keys);
  void fail(std::string_view reason);
  void end_fetch();

  upstream::PoolContext& pool_context_;
  const upstream::FetchUrl url_;
  net::Deadline next_check_;
  std::shared_ptr<identity::JwtVerifier> verifier_;
  // The verifier's index for the URL.
  std::size_t key_set_ = 0;
  std::function<void()> on_ready_;
  std::vector<identity::JwtKey> keys_;
  std::optional<SteadyTime> last_try_;
  Duration refresh_interval_;
  bool is_failing_ = false;

  // The URLs of the latest fetch, redirects included, and the request to the last of them.
  std::list<upstream::FetchUrl> urls_requested_;
  std::optional<upstream::Fetch> request_;
  SteadyTime fetch_deadline_;
  // A task, since a request cannot be replaced while it reports.
  net::Task request_next_url_ = net::Task::of<&KeyFetcher::request_next_url>(this);
};

// One fetcher for each `jwks_url` of the config. A reload keeps those whose URL stays.
class KeyFetchers {
 public:
  explicit KeyFetchers(upstream::PoolContext& pool_context) : pool_context_(pool_context) {}

  // As for one fetcher. A later call replaces one that is still waiting.
  void attach(const config::Config& config, std::function<void()> on_ready);

 private:
  upstream::PoolContext& pool_context_;
  std::list<KeyFetcher> fetchers_;
};

}  // namespace penstock::server
