#include "redis/redis_connection.hpp"

#include <algorithm>
#include <cassert>
#include <format>
#include <ranges>

#include "base/duration.hpp"
#include "base/text.hpp"

namespace penstock::redis {
namespace {

using namespace std::chrono_literals;

bool contains_any(std::string_view text, std::initializer_list<std::string_view> phrases) {
  return std::ranges::any_of(phrases,
                             [&](std::string_view phrase) { return text.contains(phrase); });
}

// Starts an array or a string.
void write_header(net::Connection& connection, char kind, std::size_t size) {
  *connection.extend(1) = kind;
  connection.write(Digits(size).view(), "\r\n");
}

}  // namespace

RedisConnection::~RedisConnection() {
  if (connector_ != nullptr) connector_->cancel();
}

// Connecting

void RedisConnection::open() {
  assert(is_closed());
  state_ = State::connecting;
  connector_ = new upstream::Connector(loop_, *this, setup_timeout());
  if (addresses_.is_resolved()) on_resolved();
}

void RedisConnection::on_resolved() {
  if (connector_ == nullptr || connector_->has_started()) return;
  connector_->connect(addresses_.in_connect_order(), addresses_.error());
}

void RedisConnection::on_addresses_changed() {
  if (state_ == State::open) fail("its name has moved to another address");
}

void RedisConnection::prepare(net::Connection& connection) {
  if (!node_.uses_tls) return;
  const upstream::TlsSettings& tls = settings_.tls;
  connection.connect_tls(*tls.context, tls.server_name.empty() ? server().host : tls.server_name,
                         false);
}

void RedisConnection::on_connect_failed(const http::Failure& failure) {
  connector_ = nullptr;
  fail(failure.reason);
}

void RedisConnection::on_connected(std::unique_ptr<net::Connection> connection) {
  connector_ = nullptr;
  connection_ = std::move(connection);
  connection_->set_handler(*this);
  parser_ = ReplyParser();
  state_ = State::open;
  log_in();
  owner_.on_open();
}

void RedisConnection::log_in() {
  const auto expect_ok = [this](const redisReply* reply) {
    if (reply != nullptr && is_error(*reply)) fail_with_reply(*reply);
  };
  if (!node_.username.empty() || !node_.password.empty()) {
    std::vector<std::string_view> command{"AUTH", node_.username, node_.password};
    if (node_.username.empty()) command.erase(command.begin() + 1);
    send(command, setup_timeout(), expect_ok);
  }
  if (node_.database != 0) {
    const std::string number = std::to_string(node_.database);
    send(std::array<std::string_view, 2>{"SELECT", number}, setup_timeout(), expect_ok);
  }
}

// Commands

void RedisConnection::send(CommandArgs command, Duration timeout, OnReply on_reply,
                           OnTimeout on_timeout) {
  assert(state_ == State::open);
  write_header(*connection_, '*', command.size());
  for (const std::string_view argument : command) {
    write_header(*connection_, '$', argument.size());
    connection_->write(argument, "\r\n");
  }
  pending_.push_back({std::move(on_reply), std::move(on_timeout), timeout});
  loop_.defer_write(start_timeouts_);
}

std::size_t RedisConnection::on_input(std::string_view bytes) {
  parser_.feed(bytes);
  while (state_ == State::open) {
    const auto reply = parser_.next();
    if (parser_.is_broken() || (reply && pending_.empty())) {
      fail("it does not answer as Redis does");
    } else if (reply) {
      const OnReply on_reply = std::move(pending_.front().on_reply);
      pending_.pop_front();
      has_extended_timeout_ = false;
      if (!pending_.empty()) {
        PendingReply& next = pending_.front();
        next.due = std::max(next.due, std::chrono::steady_clock::now() + next.timeout);
      }
      on_reply(reply.get());
    } else {
      arm_timer();
      break;
    }
  }
  return bytes.size();
}

// Timing out

// Runs after the connection's own deferred write.
void RedisConnection::start_timeouts() {
  const SteadyTime now = std::chrono::steady_clock::now();
  for (PendingReply& pending : std::views::reverse(pending_)) {
    if (pending.due != SteadyTime::max()) break;
    pending.due = now + pending.timeout;
  }
  arm_timer();
}

// The timer is not cancelled when a reply comes in time, which saves setting it for each command.
void RedisConnection::arm_timer() {
  if (!pending_.empty()) timer_.set_no_later_than(pending_.front().due);
}

void RedisConnection::on_timer() {
  if (pending_.empty()) return;
  PendingReply& oldest = pending_.front();
  const SteadyTime now = loop_.now().steady;
  if (now < oldest.due) return arm_timer();

  // If it is this loop that is late, the reply has arrived and is unread. If the whole machine was
  // suspended, a server on it has had no time to reply either.
  const bool was_suspended = now - oldest.due > oldest.timeout / 2;
  if (connection_->has_waiting_input()) {
    oldest.due = now + 1ms;
  } else if (was_suspended && !std::exchange(has_extended_timeout_, true)) {
    oldest.due = now + oldest.timeout / 2;
  } else {
    return time_out();
  }
  arm_timer();
}

void RedisConnection::time_out() {
  std::deque<OnLateReply> late;
  for (const PendingReply& pending : pending_) {
    late.push_back(pending.on_timeout ? pending.on_timeout() : nullptr);
  }
  if (std::ranges::any_of(late, &OnLateReply::operator bool)) {
    new LateReplyReader(loop_, std::move(connection_), std::exchange(parser_, {}), std::move(late));
  }
  fail("no answer within " + short_text(pending_.front().timeout));
}

// Failing

void RedisConnection::fail_with_reply(const redisReply& error) {
  const std::string_view text = text_of(error);
  if (contains_any(text, {"NOAUTH", "unauthenticated"})) return fail("it needs a password", true);
  if (contains_any(text, {"WRONGPASS"})) return fail("wrong password or user name", true);
  if (contains_any(text, {"without any password"})) return fail("it has no password set", true);
  if (text.starts_with("MOVED "))
    return fail("it is part of a Cluster; list it under cluster", true);
  // An unknown command's error goes on to quote its arguments.
  fail(text.substr(0, text.find(", with args")),
       contains_any(text, {"NOPERM", "DENIED", "ACL", "The user executing", "DB index", "SELECT",
                           "unknown command", "cluster support disabled"}));
}

void RedisConnection::fail(std::string_view reason, bool is_config_error) {
  if (std::exchange(state_, State::closed) == State::closed) return;
  if (connector_ != nullptr) std::exchange(connector_, nullptr)->cancel();
  if (connection_) connection_->close();
  has_extended_timeout_ = false;
  const std::deque<PendingReply> lost = std::exchange(pending_, {});
  owner_.on_error({std::format("{}: {}", server().authority, reason), is_config_error});
  for (const PendingReply& pending : lost) pending.on_reply(nullptr);
}

}  // namespace penstock::redis
