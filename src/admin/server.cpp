#include "admin/server.hpp"

#include <pthread.h>

#include <boost/json/value.hpp>
#include <format>

#include "admin/counter_api.hpp"
#include "admin/guard.hpp"
#include "admin/page.hpp"
#include "admin/prometheus.hpp"
#include "admin/status.hpp"

namespace penstock::admin {
namespace {

using namespace std::chrono_literals;

constexpr std::size_t most_connections = 64;
constexpr net::ClientTimeouts timeouts{.request_head = 10s, .idle = 5min, .stall = 30s};
constexpr std::string_view plain_text = "text/plain; charset=utf-8";

void expect_method(Visit& visit, const http::RequestHead& head, std::string_view allowed) {
  if (http::list_contains(allowed, head.method)) return;
  visit.add_field("Allow", allowed);
  throw Rebuff(405, std::format("{} takes {}.", head.path(), allowed));
}

}  // namespace

Server::Server(net::Socket listener, Scene scene, Reload reload, const OpenStore& open_store)
    : scene_(std::move(scene)),
      reload_(std::move(reload)),
      meter_(loop_, open_store(loop_)),
      side_server_(loop_, std::move(listener), *this, timeouts, most_connections) {}

void Server::start() {
  thread_ = std::thread([this] { loop_.run(); });
  pthread_setname_np(thread_.native_handle(), "penstock-admin");
}

Server::~Server() {
  loop_.stop();
  if (thread_.joinable()) thread_.join();
}

void Server::drain(std::function<void()> then) {
  loop_.post([this, then = std::move(then)] { side_server_.drain(then); });
}

void Server::show(std::shared_ptr<const telemetry::Metrics> metrics,
                  std::vector<std::shared_ptr<upstream::Target>> targets) {
  loop_.post([this, metrics = std::move(metrics), targets = std::move(targets)] {
    scene_.metrics = metrics;
    scene_.targets = targets;
  });
}

void Server::note_reload(std::vector<std::string> errors) {
  loop_.post([this, errors = std::move(errors)] {
    scene_.reload_errors = errors;
    scene_.last_reload = loop_.now().wall;
    if (errors.empty()) scene_.last_good_reload = scene_.last_reload;
  });
}

void Server::on_request(http::ClientStream& stream, http::RequestHead& head) {
  Visit& visit = *new Visit(loop_, stream, head.query());
  try {
    dispatch(visit, head);
  } catch (const Rebuff& rebuff) {
    if (rebuff.status == 401) visit.add_field("WWW-Authenticate", "Bearer");
    // The page asks for the token.
    if (rebuff.status == 401 && head.path() == "/") return serve_page(visit, 401);
    visit.rebuff(rebuff.status, rebuff.what());
  }
}

void Server::on_bad_request(http::ClientStream& stream, unsigned status, std::string_view detail) {
  (new Visit(loop_, stream, {}))->rebuff(status, detail);
}

void Server::dispatch(Visit& visit, const http::RequestHead& head) {
  // With one answer at a time on each connection, the bound on connections bounds their memory.
  if (head.version == "2") throw Rebuff(505, "The admin API speaks HTTP/1.1.");
  check_origin(head);
  const std::string_view path = head.path();
  if (path == "/healthz") return visit.answer(200, plain_text, "ok\n");
  if (path == "/readyz") return serve_readiness(visit);
  check_access(*scene_.snapshot().settings.admin, head);

  if (path == "/api/reload") {
    expect_method(visit, head, "POST");
    return serve_reload(visit);
  }
  if (path == "/api/usage") {
    expect_method(visit, head, "GET, HEAD, DELETE");
    return serve_usage(visit, scene_, meter_,
                       head.method == "DELETE" ? limit::Purpose::reset : limit::Purpose::read);
  }
  expect_method(visit, head, "GET, HEAD");
  if (path == "/") return serve_page(visit, 200);
  if (path == "/api/limits") return serve_limits(visit, scene_, meter_);
  if (path == "/api/status") return visit.answer(200, status_of(scene_, loop_.now().wall));
  if (path == "/metrics") {
    return visit.answer(200, "text/plain; version=0.0.4; charset=utf-8", prometheus_text(scene_));
  }
  throw Rebuff(404,
               "The admin API has /, /healthz, /readyz, /metrics, /api/status, /api/limits, "
               "/api/usage and /api/reload.");
}

void Server::serve_readiness(Visit& visit) const {
  is_ready_ ? visit.answer(200, plain_text, "ready\n")
            : visit.answer(503, plain_text, "starting or stopping\n");
}

void Server::serve_reload(Visit& visit) {
  const auto answer = [this, &visit] {
    const std::vector<std::string>& errors = scene_.reload_errors;
    boost::json::object result{{"ok", errors.empty()},
                               {"errors", boost::json::array(errors.begin(), errors.end())}};
    if (!errors.empty()) result["detail"] = "The config has errors; the previous one still serves.";
    visit.answer(errors.empty() ? 200 : 422, result);
  };
  reload_([post = loop_.weak_poster(), answer] { post(answer); });
}

}  // namespace penstock::admin
