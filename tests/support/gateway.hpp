#pragma once

#include <memory>
#include <string>
#include <vector>

#include "admission/limiter.hpp"
#include "admission/replies.hpp"
#include "config/settings.hpp"
#include "limit/registry.hpp"

namespace penstock::testing {

// "2027-01-31 23:59:58", in UTC.
WallTime utc(const char* text);

struct Ask {
  std::string target = "/";
  // "Name: value"
  std::vector<std::string> headers;
  std::string method = "GET";
  std::string from = "192.0.2.1";
  std::string body;
};

class Gateway;

// One request, playing the proxy's part. Unless it is ended, it ends when it is destroyed.
class Call {
 public:
  Call(Gateway& gateway, Ask ask, std::uint64_t waiter_id);
  ~Call();

  bool is_waiting() const { return step.action == admission::Step::Action::wait; }
  bool is_forwarded() const { return step.action == admission::Step::Action::forward; }
  void resume();
  // The upstream's part, for a request that was forwarded.
  void respond(unsigned status, const std::vector<std::string>& headers = {});
  void send(std::string_view data);
  void end(bool complete = true);

  unsigned status() const { return reply.head.status; }
  // Repeated fields are joined with " | ".
  std::string header(std::string_view name) const;
  std::string upstream_header(std::string_view name) const;
  std::string body() const { return std::string(reply.body); }
  std::string route() const { return context.match.route ? context.match.route->name : "none"; }

  http::RequestHead head;
  http::Reply reply;
  admission::RequestContext context;
  admission::Step step;

 private:
  void follow(admission::Step next);

  Gateway& gateway_;
  std::shared_ptr<const admission::Policy> policy_;
  Ask ask_;
  http::Peer peer_;
  bool has_ended_ = false;
};

// The real config loader and limiter, with no sockets and a clock that the test moves.
class Gateway : public limit::Waker {
 public:
  explicit Gateway(const std::string& yaml);

  void reload(const std::string& yaml);
  void pass(Duration time) { now = now + time; }

  std::unique_ptr<Call> start(Ask ask = {});
  // A whole exchange, in which the upstream answers with this status.
  std::unique_ptr<Call> call(Ask ask = {}, unsigned status = 200);
  // "200 200 429"
  std::string statuses(int count, const Ask& ask = {}, unsigned status = 200);
  int admitted(int count, const Ask& ask = {});

  void wake(std::uint64_t waiter_id) override { woken.push_back(waiter_id); }

  Instant now{SteadyTime(std::chrono::hours(100)), utc("2027-01-04 12:00:00")};
  // Waiter ids count from 1.
  std::vector<std::uint64_t> woken;
  limit::Registry registry;
  std::shared_ptr<admission::Policy> policy;
  config::Settings settings;
  admission::Limiter limiter{{}, 1};

 private:
  std::uint64_t last_waiter_id_ = 0;
};

// A config whose only route, /, has this `limit`.
std::string with_limit(const std::string& limit);

// A directory that is removed with all that is in it.
class Scratch {
 public:
  Scratch();
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;
  ~Scratch();

  const std::string& path() const { return path_; }
  // Returns the file's path.
  std::string write(const std::string& name, const std::string& content) const;
  std::string read(const std::string& name) const;

 private:
  std::string path_;
};

}  // namespace penstock::testing
