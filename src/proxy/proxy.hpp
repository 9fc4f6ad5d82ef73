#pragma once

#include <boost/smart_ptr/intrusive_ptr.hpp>
#include <boost/smart_ptr/intrusive_ref_counter.hpp>
#include <limits>
#include <memory>
#include <string>
#include <unordered_map>
#include <vector>

#include "admission/limiter.hpp"
#include "http/date.hpp"
#include "http/reply.hpp"
#include "http/stream.hpp"
#include "telemetry/recorder.hpp"
#include "upstream/load_balancer.hpp"

namespace penstock::proxy {

class Exchange;

// One config as one worker uses it. A request keeps the one that it began under or, if it goes on
// long after a reload, a subset of it.
struct WorkerConfig : boost::intrusive_ref_counter<WorkerConfig, boost::thread_unsafe_counter> {
  std::shared_ptr<const admission::Policy> policy;
  // In the order of the config's upstreams.
  std::vector<std::shared_ptr<upstream::LoadBalancer>> balancers;
  std::unique_ptr<telemetry::Recorder> recorder;
  bool is_subset = false;
};

// How many connections one worker may have.
struct ConnectionCapacity {
  std::size_t to_clients = std::numeric_limits<std::size_t>::max();
  std::size_t to_upstreams = std::numeric_limits<std::size_t>::max();
};

// One worker's request handler: it gives each request an Exchange, and keeps what they share.
class Proxy final : public http::RequestHandler, limit::Waker {
 public:
  // With no store, counts are kept in this process alone.
  Proxy(net::Loop& loop, std::string pseudonym, std::unique_ptr<limit::Store> store = {},
        ConnectionCapacity capacity = {});
  ~Proxy();

  // Connections are kept for every upstream that the previous config had too.
  void configure(std::shared_ptr<const admission::Policy> policy,
                 const std::vector<std::shared_ptr<upstream::UpstreamState>>& upstreams,
                 std::unique_ptr<telemetry::Recorder> recorder);

  void on_request(http::ClientStream& stream, http::RequestHead& head) override;
  void on_bad_request(http::ClientStream& stream, unsigned status,
                      std::string_view detail) override;

  bool is_idle() const { return active_.empty() && limiter_.is_idle(); }
  // The gateway is stopping, so no slot is worth keeping for a caller that has left.
  void finish_cancelled_requests();
  // Ends the requests that wait for a decision, and answers new ones with 503.
  void stop_admitting();
  void abandon_requests();
  void free_spare_exchanges();
  upstream::PoolContext& pool_context() { return pool_context_; }

 private:
  friend Exchange;

  void wake(std::uint64_t waiter_id) override;
  void finish_requests(bool (Exchange::*test)() const);
  void recycle(Exchange& exchange);
  void migrate_old_configs();
  bool has_several_upstreams() const { return config_->balancers.size() > 1; }

  // One reply is written and sent at a time, so they all use the same storage.
  http::Reply& new_reply();
  void send_reply(http::ClientStream& stream);
  void add_date(http::ResponseHead& head);

  net::Loop& loop_;
  const std::string pseudonym_;
  // Used only when there are several upstreams.
  upstream::ConnectionBudget client_budget_;
  upstream::PoolContext pool_context_{loop_};
  admission::Limiter limiter_;
  boost::intrusive_ptr<const WorkerConfig> config_;
  net::Deadline migration_deadline_{loop_, [this] { migrate_old_configs(); }};
  bool has_old_configs_ = false;
  http::Reply reply_;
  http::DateText date_;
  log::Throttle loop_warnings_;

  List<Exchange, Exchange> active_;
  List<Exchange, Exchange> spare_;
  std::size_t spare_count_ = 0;
  bool is_stopping_ = false;
  bool is_admitting_ = true;
  // When a large body last got its memory.
  SteadyTime memory_granted_at_;
  std::uint64_t last_waiter_id_ = 0;
  // The exchanges that are waiting for a limit, by waiter id.
  std::unordered_map<std::uint64_t, Exchange*> waiting_;
};

}  // namespace penstock::proxy
