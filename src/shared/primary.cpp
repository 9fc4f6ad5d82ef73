#include "shared/primary.hpp"

#include <array>

#include "base/duration.hpp"
#include "shared/order.hpp"
#include "shared/script.hpp"

namespace penstock::shared {
namespace {

using namespace std::string_view_literals;

constexpr unsigned most_detours = 6;

// The value of one line of INFO, given as "\nname:".
std::string_view field_of(std::string_view info, std::string_view opening) {
  const std::size_t start = info.find(opening);
  if (start == std::string_view::npos) return {};
  info.remove_prefix(start + opening.size());
  return info.substr(0, info.find('\r'));
}

}  // namespace

Primary::Primary(net::Loop& loop, Status& status, redis::Node node, Primary::Owner& owner)
    : loop_(loop),
      status_(status),
      owner_(owner),
      session_(loop, status.settings, std::move(node), *this),
      early_timer_(loop, [this] {
        session_.fail("no connection within " + short_text(status_.settings.timeout));
      }) {
  session_.open();
}

// Getting ready

void Primary::reconnect_if_closed() {
  if (session_.is_closed() && loop_.now().steady >= rests_until_) session_.open();
}

void Primary::on_open() {
  // A user who may not ask this only goes without the warning.
  session_.send(std::array{"INFO"sv, "memory"sv}, session_.setup_timeout(),
                [this](const redisReply* reply) {
                  const std::string_view info = reply == nullptr ? "" : redis::text_of(*reply);
                  const std::string_view policy = field_of(info, "\nmaxmemory_policy:");
                  if (policy.empty() || policy == "noeviction") return;
                  if (field_of(info, "\nmaxmemory:") != "0") status_.note_eviction_policy(policy);
                });
  load_script(session_.setup_timeout(), true);
}

void Primary::load_script(Duration timeout, bool then_probe) {
  session_.send(std::array{"SCRIPT"sv, "LOAD"sv, script_text}, timeout,
                [this, then_probe](const redisReply* reply) {
                  if (reply == nullptr) return;
                  if (redis::is_error(*reply)) return session_.fail_on(*reply);
                  if (then_probe) send_probe();
                });
}

void Primary::probe() {
  if (is_ready_) send_probe();
}

void Primary::send_probe() {
  command_ = {"EVALSHA", script_sha1, "1", copy_name, "", owner_.secret()};
  if (owner_.secret().empty()) command_.emplace_back("NX");
  session_.send(command_, status_.settings.timeout, [this](const redisReply* reply) {
    if (reply == nullptr) return;
    if (!redis::is_error(*reply)) owner_.on_secret_copy(ReplyReader(redis::text_of(*reply)).rest());
    if (!redis::is_error(*reply) || is_redirection(redis::text_of(*reply))) return become_ready();
    if (!redis::text_of(*reply).starts_with("NOSCRIPT")) return session_.fail_on(*reply);
    load_script(status_.settings.timeout, !is_ready_);
  });
}

void Primary::become_ready() {
  if (std::exchange(is_ready_, true)) return;
  trouble_.reset();
  early_timer_.cancel();
  for (Call* call : std::exchange(early_calls_, {})) send(*call);
  owner_.on_server_changed();
}

void Primary::on_trouble(const redis::Trouble& trouble) {
  // One slow reply or one lost connection need not cost more than a moment.
  if (std::exchange(is_ready_, false)) {
    rests_until_ = next_prompt_retry_;
    next_prompt_retry_ = std::max(loop_.now().steady, rests_until_) + std::chrono::seconds(1);
    loop_.defer_to_next_turn(reconnect_);
  }
  trouble_ = trouble;
  early_timer_.cancel();
  for (Call* call : std::exchange(early_calls_, {})) fail(*call, Call::Failure::not_run);
  owner_.on_server_changed();
}

// Calls

void Primary::send(Call& call) {
  const Duration timeout = status_.settings.timeout;
  if (trouble_) return fail(call, Call::Failure::not_run);
  if (!is_ready_) {
    if (early_calls_.empty()) early_timer_.set(loop_.now().steady + timeout);
    return early_calls_.push_back(&call);
  }
  if (call.is_asking) session_.send(std::array{"ASKING"sv}, timeout, [](const redisReply*) {});
  command_ = {"EVALSHA", script_sha1};
  call.add_arguments(command_);
  session_.send(
      command_, timeout, [this, &call](const redisReply* reply) { on_reply(call, reply); },
      [&call] { return call.on_overdue(); });
}

void Primary::on_reply(Call& call, const redisReply* reply) {
  if (reply == nullptr) return fail(call, Call::Failure::unanswered);
  if (redis::is_error(*reply)) return on_error(call, *reply);
  if (call.on_reply(redis::text_of(*reply))) return;
  session_.fail("its reply is not the script's");
  fail(call, Call::Failure::unanswered);
}

// A call that is answered with an error has not counted, so it is safe to send again.
void Primary::on_error(Call& call, const redisReply& reply) {
  const std::string_view error = redis::text_of(reply);
  if (error.starts_with("TRYAGAIN")) return call.on_failure(Call::Failure::keys_apart);
  if (++call.detours > most_detours) {
    session_.fail("a call keeps being turned away: " + std::string(error));
  } else if (is_redirection(error)) {
    return owner_.redirect(call, *this, error);
  } else if (error.starts_with("NOSCRIPT")) {
    load_script(status_.settings.timeout, false);
    return send(call);
  } else {
    session_.fail_on(reply);
  }
  fail(call, Call::Failure::not_run);
}

void Primary::fail(Call& call, Call::Failure failure) {
  ++status_.failed_calls;
  call.on_failure(failure);
}

bool Primary::is_redirection(std::string_view error) const {
  return status_.settings.layout == StoreSettings::Layout::cluster &&
         (error.starts_with("MOVED ") || error.starts_with("ASK "));
}

}  // namespace penstock::shared
