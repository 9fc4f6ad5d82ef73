#pragma once

#include <atomic>
#include <functional>
#include <thread>

#include "admin/admin_request.hpp"
#include "admin/gateway_view.hpp"
#include "admin/store_client.hpp"
#include "proxy/internal_server.hpp"

namespace penstock::admin {

// The admin API. It has a thread of its own, so that a scrape does not delay requests and a
// long reload does not delay probes. All of it may be called from any thread.
class AdminServer final : http::RequestHandler {
 public:
  // Reloads the config, and then calls back from any thread, after record_reload().
  using Reload = std::function<void(std::function<void()> then)>;
  using OpenStore = std::function<std::unique_ptr<limit::Store>(net::Loop&)>;

  AdminServer(net::Socket listener, GatewayView view, Reload reload, const OpenStore& open_store);
  ~AdminServer();

  // From the thread that made it.
  void start();
  // Stops listening, and calls back when its connections have closed.
  void drain(std::function<void()> then);

  const net::Endpoint& endpoint() const { return internal_server_.endpoint(); }

  void configure(const AdminSettings& settings,
                 const std::shared_ptr<const telemetry::Metrics>& metrics,
                 const std::vector<std::shared_ptr<upstream::UpstreamState>>& upstreams);
  // No errors means that it worked.
  void record_reload(std::vector<std::string> errors);
  void set_ready(bool is_ready) { is_ready_ = is_ready; }

 private:
  void on_request(http::ClientStream& stream, http::RequestHead& head) override;
  void on_bad_request(http::ClientStream& stream, unsigned status,
                      std::string_view detail) override;
  void dispatch(AdminRequest& request, const http::RequestHead& head);
  void serve_reload(AdminRequest& request);

  net::Loop loop_;
  GatewayView view_;
  Reload reload_;
  StoreClient store_;
  proxy::InternalServer internal_server_;
  std::atomic<bool> is_ready_ = false;
  std::thread thread_;
};

}  // namespace penstock::admin
