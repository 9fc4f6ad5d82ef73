#include "redis/session.hpp"

#include <algorithm>
#include <format>
#include <ranges>

#include "base/duration.hpp"
#include "base/text.hpp"

namespace penstock::redis {
namespace {

using namespace std::chrono_literals;

bool mentions(std::string_view text, std::initializer_list<std::string_view> phrases) {
  return std::ranges::any_of(phrases,
                             [&](std::string_view phrase) { return text.contains(phrase); });
}

// Starts an array or a string.
void write_size(net::Connection& connection, char kind, std::size_t size) {
  *connection.extend(1) = kind;
  connection.write(Digits(size).view(), "\r\n");
}

}  // namespace

Session::Session(net::Loop& loop, const RedisSettings& store, Node node, Session::Owner& owner)
    : loop_(loop),
      store_(store),
      node_(std::move(node)),
      owner_(owner),
      addresses_(loop, node_.server, *this),
      timer_(loop, [this] { on_timer(); }) {}

Session::~Session() {
  if (connector_ != nullptr) connector_->cancel();
}

Duration Session::setup_timeout() const { return std::max<Duration>(store_.timeout, 1s); }

// Connecting

void Session::open() {
  state_ = State::dialling;
  connector_ = new upstream::Connector(loop_, *this, setup_timeout());
  if (addresses_.are_known()) on_addresses_known();
}

void Session::on_addresses_known() {
  if (connector_ == nullptr || connector_->has_started()) return;
  connector_->connect(addresses_.take_turn(), addresses_.error());
}

void Session::on_addresses_changed() {
  if (state_ == State::open) fail("its name has moved to another address");
}

void Session::prepare(net::Connection& connection) {
  if (!node_.uses_tls) return;
  const upstream::TlsSettings& tls = store_.tls;
  connection.connect_tls(*tls.context, tls.server_name.empty() ? server().host : tls.server_name,
                         false);
}

void Session::on_address_failed(const net::Endpoint& endpoint) {
  addresses_.note_failure(endpoint);
}

void Session::on_connect_failed(const http::Failure& failure) {
  connector_ = nullptr;
  fail(failure.reason);
}

void Session::on_connected(std::unique_ptr<net::Connection> connection) {
  connector_ = nullptr;
  connection_ = std::move(connection);
  connection_->set_handler(*this);
  parser_ = Parser();
  state_ = State::open;
  log_in();
  owner_.on_open();
}

void Session::log_in() {
  const auto expect_ok = [this](const redisReply* reply) {
    if (reply != nullptr && is_error(*reply)) fail_on(*reply);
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

void Session::send(Command command, Duration timeout, OnReply on_reply, OnOverdue on_overdue) {
  write_size(*connection_, '*', command.size());
  for (const std::string_view argument : command) {
    write_size(*connection_, '$', argument.size());
    connection_->write(argument, "\r\n");
  }
  awaited_.push_back({std::move(on_reply), std::move(on_overdue), timeout});
  loop_.defer_write(note_sent_);
}

std::size_t Session::on_input(std::string_view bytes) {
  parser_.feed(bytes);
  while (state_ == State::open) {
    const Parser::Reply reply = parser_.next();
    if (parser_.is_broken() || (reply && awaited_.empty())) {
      fail("it does not answer as Redis does");
    } else if (reply) {
      const OnReply on_reply = std::move(awaited_.front().on_reply);
      awaited_.pop_front();
      has_given_grace_ = false;
      if (!awaited_.empty()) {
        Awaited& next = awaited_.front();
        next.due = std::max(next.due, std::chrono::steady_clock::now() + next.timeout);
      }
      on_reply(reply.get());
    } else {
      watch();
      break;
    }
  }
  return bytes.size();
}

// Timing out

// Runs after the connection's own deferred write.
void Session::note_sent() {
  const SteadyTime now = std::chrono::steady_clock::now();
  for (Awaited& awaited : std::views::reverse(awaited_)) {
    if (awaited.due != SteadyTime::max()) break;
    awaited.due = now + awaited.timeout;
  }
  watch();
}

// The timer is left to run out when its reply comes in time, which saves setting it for each.
void Session::watch() {
  if (awaited_.empty() || awaited_.front().due >= timer_due_) return;
  timer_due_ = awaited_.front().due;
  timer_.set(timer_due_);
}

void Session::on_timer() {
  timer_due_ = SteadyTime::max();
  if (awaited_.empty()) return;
  Awaited& oldest = awaited_.front();
  const SteadyTime now = loop_.now().steady;
  if (now < oldest.due) return watch();

  // If this loop is the late one, the reply is here unread. If the whole machine stood still, a
  // server on it has had no time either.
  const bool stood_still = now - oldest.due > oldest.timeout / 2;
  if (connection_->has_waiting_input()) {
    oldest.due = now + 1ms;
  } else if (stood_still && !std::exchange(has_given_grace_, true)) {
    oldest.due = now + oldest.timeout / 2;
  } else {
    return time_out();
  }
  watch();
}

void Session::time_out() {
  std::deque<OnLateReply> late;
  for (const Awaited& awaited : awaited_) {
    late.push_back(awaited.on_overdue ? awaited.on_overdue() : nullptr);
  }
  if (std::ranges::any_of(late, &OnLateReply::operator bool)) {
    new LateReplyReader(loop_, std::move(connection_), std::exchange(parser_, {}), std::move(late));
  }
  fail("no answer within " + short_text(awaited_.front().timeout));
}

// Failing

void Session::fail_on(const redisReply& error) {
  const std::string_view text = text_of(error);
  if (mentions(text, {"NOAUTH", "unauthenticated"})) return fail("it needs a password", true);
  if (mentions(text, {"WRONGPASS"})) return fail("wrong password or user name", true);
  if (mentions(text, {"without any password"})) return fail("it has no password set", true);
  if (text.starts_with("MOVED "))
    return fail("it is part of a Cluster; list it under cluster", true);
  // An unknown command's error goes on to quote its arguments.
  fail(text.substr(0, text.find(", with args")),
       mentions(text, {"NOPERM", "DENIED", "ACL", "The user executing", "DB index", "SELECT",
                       "unknown command", "cluster support disabled"}));
}

void Session::fail(std::string_view reason, bool is_rejection) {
  if (std::exchange(state_, State::closed) == State::closed) return;
  if (connector_ != nullptr) std::exchange(connector_, nullptr)->cancel();
  if (connection_) connection_->close();
  has_given_grace_ = false;
  const std::deque<Awaited> lost = std::exchange(awaited_, {});
  owner_.on_trouble({std::format("{}: {}", server().authority, reason), is_rejection});
  for (const Awaited& awaited : lost) awaited.on_reply(nullptr);
}

}  // namespace penstock::redis
