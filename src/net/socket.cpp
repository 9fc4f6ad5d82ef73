#include "net/socket.hpp"

#include <fcntl.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/un.h>
#include <unistd.h>

#include <bit>
#include <cerrno>
#include <cstring>
#include <format>
#include <system_error>

#include "base/text.hpp"

namespace penstock::net {
namespace {

constexpr int socket_flags = SOCK_NONBLOCK | SOCK_CLOEXEC;
constexpr std::size_t max_pieces = 4;
// The kernel lowers this to net.core.somaxconn.
constexpr int backlog = 65535;

template <class Address>
Endpoint endpoint_of(const Address& address) {
  return {reinterpret_cast<const sockaddr*>(&address), sizeof(address)};
}

Endpoint ip_endpoint(const IpAddress& address, std::uint16_t port) {
  if (!address.is_v4()) {
    return endpoint_of(sockaddr_in6{.sin6_family = AF_INET6,
                                    .sin6_port = htons(port),
                                    .sin6_addr = std::bit_cast<in6_addr>(address.bytes())});
  }
  const auto words = std::bit_cast<std::array<in_addr, 4>>(address.bytes());
  return endpoint_of(
      sockaddr_in{.sin_family = AF_INET, .sin_port = htons(port), .sin_addr = words.back()});
}

template <class Address>
Address read_as(const sockaddr_storage& storage) {
  Address address;
  std::memcpy(&address, &storage, sizeof(address));
  return address;
}

Transfer to_transfer(ssize_t result) {
  return result < 0 ? Transfer{.error = errno} : Transfer{.size = static_cast<std::size_t>(result)};
}

}  // namespace

Endpoint::Endpoint(const IpAddress& address, std::uint16_t port)
    : Endpoint(ip_endpoint(address, port)) {}

Endpoint::Endpoint(const sockaddr* address, socklen_t size) : size_(size) {
  std::memcpy(&storage_, address, size);
}

Endpoint Endpoint::unix_path(std::string_view path) {
  sockaddr_un address{.sun_family = AF_UNIX};
  path.copy(address.sun_path, sizeof(address.sun_path) - 1);
  return endpoint_of(address);
}

IpAddress Endpoint::address() const {
  if (storage_.ss_family == AF_INET) {
    const in_addr address = read_as<sockaddr_in>(storage_).sin_addr;
    return IpAddress(std::bit_cast<std::array<std::uint8_t, 4>>(address));
  }
  return IpAddress(std::bit_cast<IpAddress::Bytes>(read_as<sockaddr_in6>(storage_).sin6_addr));
}

// The port lies at the same place in both families.
std::uint16_t Endpoint::port() const { return ntohs(read_as<sockaddr_in>(storage_).sin_port); }

std::string Endpoint::to_string() const {
  const IpAddress host = address();
  return host.is_v4() ? std::format("{}:{}", host.to_string(), port())
                      : std::format("[{}]:{}", host.to_string(), port());
}

bool operator==(const Endpoint& left, const Endpoint& right) {
  return left.size_ == right.size_ && std::memcmp(left.raw(), right.raw(), left.size_) == 0;
}

Socket& Socket::operator=(Socket&& other) noexcept {
  close();
  descriptor_ = std::exchange(other.descriptor_, -1);
  return *this;
}

// Accepted sockets inherit this option from their listener.
Socket Socket::open(const Endpoint& endpoint) {
  const int family = endpoint.storage_.ss_family;
  Socket socket(::socket(family, SOCK_STREAM | socket_flags, 0));
  if (socket && family != AF_UNIX) socket.set_option(IPPROTO_TCP, TCP_NODELAY, 1);
  return socket;
}

// The port is shared only while binding: a second gateway on it would double every limit.
Socket Socket::listen(const Endpoint& endpoint, bool dual_stack, bool shares_port) {
  Socket socket = open(endpoint);
  if (!socket) return socket;
  socket.set_option(SOL_SOCKET, SO_REUSEADDR, 1);
  if (shares_port) socket.set_shares_port(true);
  if (!endpoint.address().is_v4()) socket.set_option(IPPROTO_IPV6, IPV6_V6ONLY, dual_stack ? 0 : 1);
  if (::bind(socket.descriptor_, endpoint.raw(), endpoint.size_) != 0 ||
      ::listen(socket.descriptor_, backlog) != 0) {
    socket.close();
  }
  if (socket && shares_port) socket.set_shares_port(false);
  return socket;
}

std::pair<Socket, Socket> Socket::pair() {
  std::array ends{-1, -1};
  ::socketpair(AF_UNIX, SOCK_STREAM | socket_flags, 0, ends.data());
  return {Socket(ends[0]), Socket(ends[1])};
}

Socket Socket::inherit(int descriptor) {
  return Socket(::fcntl(descriptor, F_SETFD, FD_CLOEXEC) == 0 ? descriptor : -1);
}

Socket Socket::connect(const Endpoint& endpoint) {
  Socket socket = open(endpoint);
  if (socket) socket.set_option(IPPROTO_TCP, TCP_INQ, 1);
  if (socket && ::connect(socket.descriptor_, endpoint.raw(), endpoint.size_) != 0 &&
      errno != EINPROGRESS) {
    socket.close();
  }
  return socket;
}

Socket Socket::accept(Endpoint& peer) const {
  peer.size_ = sizeof(peer.storage_);
  return Socket(::accept4(descriptor_, peer.raw(), &peer.size_, socket_flags));
}

Transfer Socket::read(std::span<char> into) const {
  Transfer transfer = to_transfer(::recv(descriptor_, into.data(), into.size(), 0));
  transfer.more = transfer.size == into.size();
  return transfer;
}

// With TCP_INQ the kernel says how much is left, counting the end of the stream as a byte. That
// spares the read that would find nothing. A Unix socket does not say, and is read until it does.
Transfer Socket::read_and_look_ahead(std::span<char> into) const {
  iovec piece{into.data(), into.size()};
  alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof(int))> control;
  msghdr message{.msg_iov = &piece,
                 .msg_iovlen = 1,
                 .msg_control = control.data(),
                 .msg_controllen = control.size()};
  Transfer transfer = to_transfer(::recvmsg(descriptor_, &message, 0));
  if (transfer.size == 0) return transfer;
  int left = 1;
  const cmsghdr* note = CMSG_FIRSTHDR(&message);
  if (note != nullptr && note->cmsg_level == IPPROTO_TCP) {
    std::memcpy(&left, CMSG_DATA(note), sizeof(left));
  }
  transfer.more = left > 0;
  return transfer;
}

Transfer Socket::write(std::span<const std::string_view> pieces) const {
  if (pieces.size() == 1) {
    return to_transfer(::send(descriptor_, pieces[0].data(), pieces[0].size(), MSG_NOSIGNAL));
  }
  std::array<iovec, max_pieces> vectors{};
  msghdr message{.msg_iov = vectors.data()};
  for (const std::string_view piece : pieces) {
    vectors.at(message.msg_iovlen++) = {const_cast<char*>(piece.data()), piece.size()};
  }
  return to_transfer(::sendmsg(descriptor_, &message, MSG_NOSIGNAL));
}

bool Socket::has_input() const {
  char byte = 0;
  return ::recv(descriptor_, &byte, 1, MSG_PEEK) > 0;
}

bool Socket::has_input_ended() const {
  pollfd request{descriptor_, POLLRDHUP, 0};
  return ::poll(&request, 1, 0) > 0;
}

int Socket::error() const {
  int error = 0;
  socklen_t size = sizeof(error);
  return ::getsockopt(descriptor_, SOL_SOCKET, SO_ERROR, &error, &size) == 0 ? error : errno;
}

Endpoint Socket::local_endpoint() const {
  Endpoint endpoint;
  ::getsockname(descriptor_, endpoint.raw(), &endpoint.size_);
  return endpoint;
}

void Socket::shut_down_output() const { ::shutdown(descriptor_, SHUT_WR); }

void Socket::reset_on_close() const {
  const linger at_once{.l_onoff = 1, .l_linger = 0};
  ::setsockopt(descriptor_, SOL_SOCKET, SO_LINGER, &at_once, sizeof(at_once));
}

void Socket::close() {
  if (descriptor_ < 0) return;
  const int earlier_error = errno;
  ::close(std::exchange(descriptor_, -1));
  errno = earlier_error;
}

void Socket::set_option(int level, int name, int value) const {
  ::setsockopt(descriptor_, level, name, &value, sizeof(value));
}

std::string describe_error(int error) {
  std::string text = std::generic_category().message(error);
  text.front() = to_lower(text.front());
  return text;
}

}  // namespace penstock::net
