#include "redis/primary.hpp"

#include <array>

#include "base/duration.hpp"

namespace penstock::redis {
namespace {

using namespace std::string_view_literals;

constexpr unsigned max_retries = 6;

// The value of one line of INFO, given as "\nname:".
std::string_view info_field(std::string_view info, std::string_view label) {
  const std::size_t start = info.find(label);
  if (start == std::string_view::npos) return {};
  info.remove_prefix(start + label.size());
  return info.substr(0, info.find('\r'));
}

}  // namespace

Primary::Primary(net::Loop& loop, const RedisSettings& settings, Node node, ClientHooks& hooks,
                 Primary::Owner& owner)
    : probe_key(hooks.probe_key(0)),
      loop_(loop),
      settings_(settings),
      hooks_(hooks),
      owner_(owner),
      connection_(loop, settings, std::move(node), *this),
      queue_timer_(loop, [this] {
        connection_.fail("no connection within " + short_text(settings_.timeout));
      }) {
  connection_.open();
}

// Getting ready

void Primary::reconnect_if_closed() {
  if (connection_.is_closed() && loop_.now().steady >= reconnect_at_) connection_.open();
}

void Primary::on_open() {
  // Errors are ignored: a Redis user without access to INFO only misses this check.
  connection_.send(std::array{"INFO"sv, "memory"sv}, connection_.setup_timeout(),
                   [this](const redisReply* reply) {
                     const std::string_view info = reply == nullptr ? "" : text_of(*reply);
                     const std::string_view policy = info_field(info, "\nmaxmemory_policy:");
                     if (policy.empty() || policy == "noeviction") return;
                     if (info_field(info, "\nmaxmemory:") != "0") hooks_.on_eviction_policy(policy);
                   });
  load_script(connection_.setup_timeout(), true);
}

void Primary::load_script(Duration timeout, bool then_probe) {
  connection_.send(std::array{"SCRIPT"sv, "LOAD"sv, hooks_.script()}, timeout,
                   [this, then_probe](const redisReply* reply) {
                     if (reply == nullptr) return;
                     if (is_error(*reply)) return connection_.fail_with_reply(*reply);
                     if (then_probe) send_probe();
                   });
}

void Primary::send_probe() {
  command_ = {"EVALSHA", hooks_.script_sha()};
  hooks_.add_probe_arguments(probe_key, command_);
  connection_.send(command_, settings_.timeout, [this](const redisReply* reply) {
    if (reply == nullptr) return;
    if (!is_error(*reply)) hooks_.on_probe_reply(text_of(*reply));
    if (!is_error(*reply) || is_redirection(text_of(*reply))) return become_ready();
    if (!text_of(*reply).starts_with("NOSCRIPT")) return connection_.fail_with_reply(*reply);
    load_script(settings_.timeout, !is_ready_);
  });
}

void Primary::become_ready() {
  if (std::exchange(is_ready_, true)) return;
  error_.reset();
  queue_timer_.cancel();
  for (ScriptCall* call : std::exchange(queued_calls_, {})) send(*call);
  owner_.on_primary_changed();
}

void Primary::on_error(const RedisError& error) {
  // Reconnect at once, so that one slow reply or lost connection is only a brief outage.
  if (std::exchange(is_ready_, false)) {
    reconnect_at_ = next_quick_reconnect_;
    next_quick_reconnect_ = std::max(loop_.now().steady, reconnect_at_) + std::chrono::seconds(1);
    loop_.defer_to_next_turn(reconnect_);
  }
  error_ = error;
  queue_timer_.cancel();
  for (ScriptCall* call : std::exchange(queued_calls_, {})) fail(*call, CallError::not_run);
  owner_.on_primary_changed();
}

// Calls

void Primary::send(ScriptCall& call) {
  const Duration timeout = settings_.timeout;
  if (error_) return fail(call, CallError::not_run);
  if (!is_ready_) {
    if (queued_calls_.empty()) queue_timer_.set(loop_.now().steady + timeout);
    return queued_calls_.push_back(&call);
  }
  if (call.needs_asking)
    connection_.send(std::array{"ASKING"sv}, timeout, [](const redisReply*) {});
  command_ = {"EVALSHA", hooks_.script_sha()};
  call.add_arguments(command_);
  connection_.send(
      command_, timeout, [this, &call](const redisReply* reply) { on_reply(call, reply); },
      [&call] { return call.on_timeout(); });
}

void Primary::on_reply(ScriptCall& call, const redisReply* reply) {
  if (reply == nullptr) return fail(call, CallError::unanswered);
  if (is_error(*reply)) return on_error_reply(call, *reply);
  if (call.on_reply(text_of(*reply))) return;
  connection_.fail("its reply is not the script's");
  fail(call, CallError::unanswered);
}

// A call that is answered with an error has changed nothing, so it is safe to send again.
void Primary::on_error_reply(ScriptCall& call, const redisReply& reply) {
  const std::string_view error = text_of(reply);
  if (error.starts_with("TRYAGAIN")) return call.on_failure(CallError::slot_migrating);
  if (++call.retries > max_retries) {
    connection_.fail("a call keeps being turned away: " + std::string(error));
  } else if (is_redirection(error)) {
    return owner_.redirect(call, *this, error);
  } else if (error.starts_with("NOSCRIPT")) {
    load_script(settings_.timeout, false);
    return send(call);
  } else {
    connection_.fail_with_reply(reply);
  }
  fail(call, CallError::not_run);
}

void Primary::fail(ScriptCall& call, CallError error) {
  hooks_.on_call_failed();
  call.on_failure(error);
}

bool Primary::is_redirection(std::string_view error) const {
  return settings_.layout == RedisSettings::Layout::cluster &&
         (error.starts_with("MOVED ") || error.starts_with("ASK "));
}

}  // namespace penstock::redis
