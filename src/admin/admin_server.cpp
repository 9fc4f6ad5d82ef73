#include "admin/admin_server.hpp"

#include <pthread.h>

#include <boost/json/value.hpp>
#include <cassert>
#include <format>

#include "admin/access_checks.hpp"
#include "admin/handlers.hpp"

namespace penstock::admin {
namespace {

using namespace std::chrono_literals;

constexpr std::size_t max_connections = 64;
constexpr net::ClientTimeouts timeouts{.request_head = 10s, .idle = 5min, .stall = 30s};
constexpr std::string_view plain_text = "text/plain; charset=utf-8";

void expect_method(AdminRequest& request, const http::RequestHead& head, std::string_view allowed) {
  if (http::list_contains(allowed, head.method)) return;
  request.add_field("Allow", allowed);
  throw ApiError(405, std::format("{} takes {}.", head.path(), allowed));
}

}  // namespace

AdminServer::AdminServer(net::Socket listener, GatewayView view, Reload reload,
                         const OpenStore& open_store)
    : view_(std::move(view)),
      reload_(std::move(reload)),
      store_(loop_, open_store(loop_)),
      internal_server_(loop_, std::move(listener), *this, timeouts, max_connections) {}

void AdminServer::start() {
  assert(!thread_.joinable());
  thread_ = std::thread([this] { loop_.run(); });
  pthread_setname_np(thread_.native_handle(), "penstock-admin");
}

AdminServer::~AdminServer() {
  loop_.stop();
  if (thread_.joinable()) thread_.join();
}

void AdminServer::drain(std::function<void()> then) {
  loop_.post([this, then = std::move(then)] { internal_server_.drain(then); });
}

void AdminServer::configure(
    const AdminSettings& settings, const std::shared_ptr<const telemetry::Metrics>& metrics,
    const std::vector<std::shared_ptr<upstream::UpstreamState>>& upstreams) {
  loop_.post([this, settings, metrics, upstreams] {
    view_.settings = settings;
    view_.metrics = metrics;
    view_.upstreams = upstreams;
  });
}

void AdminServer::record_reload(std::vector<std::string> errors) {
  loop_.post([this, errors = std::move(errors)] {
    view_.reload_errors = errors;
    view_.last_reload = loop_.now().wall;
    if (errors.empty()) view_.last_good_reload = view_.last_reload;
  });
}

void AdminServer::on_request(http::ClientStream& stream, http::RequestHead& head) {
  AdminRequest& request = *new AdminRequest(loop_, stream, head.query());
  try {
    dispatch(request, head);
  } catch (const ApiError& error) {
    if (error.status == 401) request.add_field("WWW-Authenticate", "Bearer");
    // The page asks for the token.
    if (error.status == 401 && head.path() == "/") return serve_page(request, 401);
    request.send_error(error.status, error.what());
  }
}

void AdminServer::on_bad_request(http::ClientStream& stream, unsigned status,
                                 std::string_view detail) {
  (new AdminRequest(loop_, stream, {}))->send_error(status, detail);
}

void AdminServer::dispatch(AdminRequest& request, const http::RequestHead& head) {
  // With one answer at a time on each connection, the bound on connections bounds their memory.
  if (head.version == "2") throw ApiError(505, "The admin API speaks HTTP/1.1.");
  check_origin(head);
  const std::string_view path = head.path();
  if (path == "/healthz") return request.answer(200, plain_text, "ok\n");
  if (path == "/readyz") {
    return is_ready_ ? request.answer(200, plain_text, "ready\n")
                     : request.answer(503, plain_text, "starting or stopping\n");
  }
  check_access(view_.settings, head);

  if (path == "/api/reload") {
    expect_method(request, head, "POST");
    return serve_reload(request);
  }
  if (path == "/api/usage") {
    expect_method(request, head, "GET, HEAD, DELETE");
    return serve_usage(request, view_, store_,
                       head.method == "DELETE" ? limit::Purpose::reset : limit::Purpose::read);
  }
  expect_method(request, head, "GET, HEAD");
  if (path == "/") return serve_page(request, 200);
  if (path == "/api/limits") return serve_limits(request, view_, store_);
  if (path == "/api/status") return serve_status(request, view_);
  if (path == "/metrics") return serve_metrics(request, view_);
  throw ApiError(404,
                 "The admin API has /, /healthz, /readyz, /metrics, /api/status, /api/limits, "
                 "/api/usage and /api/reload.");
}

void AdminServer::serve_reload(AdminRequest& request) {
  const auto answer = [this, &request] {
    const std::vector<std::string>& errors = view_.reload_errors;
    boost::json::object result{{"ok", errors.empty()},
                               {"errors", boost::json::array(errors.begin(), errors.end())}};
    if (!errors.empty()) result["detail"] = "The config has errors; the previous one still serves.";
    request.answer(errors.empty() ? 200 : 422, result);
  };
  reload_([post = loop_.weak_poster(), answer] { post(answer); });
}

}  // namespace penstock::admin
