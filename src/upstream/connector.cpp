#include "upstream/connector.hpp"

#include <cerrno>

namespace penstock::upstream {

using Kind = http::Failure::Kind;

Connector::Connector(net::Loop& loop, Owner& owner, Duration timeout)
    : LoopOwned(loop),
      owner_(owner),
      expires_at_(loop.now().steady + timeout),
      deadline_(loop, [this] { on_timeout(); }) {
  deadline_.set(timeout);
}

void Connector::connect(std::vector<net::Endpoint> endpoints, std::string_view reason_if_empty) {
  has_started_ = true;
  endpoints_ = std::move(endpoints);
  failure_.reason = reason_if_empty;
  loop().defer(try_next_);
}

void Connector::cancel() {
  Link<Connector>::unlink();
  try_next_.unlink();
  deadline_.clear();
  if (connection_) connection_->close();
  destroy_later();
}

void Connector::try_next() {
  const Duration time_left = expires_at_ - loop().now().steady;
  if (tried_ == endpoints_.size() || (tried_ > 0 && time_left <= Duration::zero())) {
    cancel();
    return owner_.on_connect_failed(failure_);
  }
  net::Socket socket = net::Socket::connect(endpoints_[tried_++]);
  if (!socket) {
    const int error = errno;
    const bool is_out_of_descriptors = error == EMFILE || error == ENFILE;
    return fail_address({is_out_of_descriptors ? Kind::unavailable : Kind::unreachable,
                         "cannot connect: " + net::describe_error(error)});
  }
  // An address that drops packets must leave time for the next one.
  deadline_.set(tried_ < endpoints_.size() ? time_left / 2 : time_left);
  connection_ = std::make_unique<net::Connection>(
      loop(), std::move(socket), net::Connection::Role::outgoing, static_cast<Handler&>(*this));
  owner_.prepare(*connection_);
}

void Connector::fail_address(http::Failure failure) {
  failure_ = std::move(failure);
  if (connection_) connection_->close();
  if (tried_ > 0) owner_.on_address_failed(endpoints_[tried_ - 1]);
  loop().defer(try_next_);
}

void Connector::on_timeout() {
  fail_address(
      {Kind::timed_out, has_started_ ? "timed out connecting" : "timed out resolving its name"});
}

void Connector::on_established() {
  std::unique_ptr<net::Connection> connection = std::move(connection_);
  cancel();
  owner_.on_connected(std::move(connection));
}

void Connector::on_closed(std::string_view reason) {
  fail_address({Kind::unreachable, "cannot connect: " + std::string(reason)});
}

}  // namespace penstock::upstream
