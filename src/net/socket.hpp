#pragma once

#include <sys/socket.h>

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <utility>

#include "base/ip.hpp"

namespace penstock::net {

// Where a socket is bound or connects to: an IP address and port, or a Unix socket's path.
class Endpoint {
 public:
  Endpoint() = default;
  Endpoint(const IpAddress& address, std::uint16_t port);
  Endpoint(const sockaddr* address, socklen_t size);
  static Endpoint unix_path(std::string_view path);

  IpAddress address() const;
  std::uint16_t port() const;
  // "127.0.0.1:80" or "[::1]:80".
  std::string to_string() const;

  friend bool operator==(const Endpoint& left, const Endpoint& right);

 private:
  friend class Socket;
  sockaddr* raw() { return reinterpret_cast<sockaddr*>(&storage_); }
  const sockaddr* raw() const { return reinterpret_cast<const sockaddr*>(&storage_); }

  sockaddr_storage storage_{};
  socklen_t size_ = sizeof(storage_);
};

// The outcome of one read or write.
struct Transfer {
  std::size_t size = 0;
  // An errno value. EAGAIN means "not now"; no error and no bytes, on a read, is the end.
  int error = 0;
  // After a read: another one may find more bytes, or the end.
  bool more = false;
};

// A non-blocking stream socket. Where making one fails, it is left closed and errno says why.
class Socket {
 public:
  Socket() = default;
  Socket(Socket&& other) noexcept : descriptor_(std::exchange(other.descriptor_, -1)) {}
  Socket& operator=(Socket&& other) noexcept;
  ~Socket() { close(); }

  // With `shares_port`, it may take a port that another socket has, if that one shares it too.
  static Socket listen(const Endpoint& endpoint, bool dual_stack, bool shares_port = false);
  // Two that are connected to each other.
  static std::pair<Socket, Socket> pair();
  // One that the process was started with.
  static Socket inherit(int descriptor);
  // Only begins to connect: the socket turns writable when that is done, and error() tells how.
  static Socket connect(const Endpoint& endpoint);
  Socket accept(Endpoint& peer) const;

  // read() cannot tell whether EOF follows the bytes that it returns. read_and_look_ahead() can,
  // but is a little slower and works only on outgoing sockets.
  Transfer read(std::span<char> into) const;
  Transfer read_and_look_ahead(std::span<char> into) const;
  Transfer write(std::span<const std::string_view> pieces) const;
  bool has_input() const;
  // Whether the end of the input has arrived, even behind bytes that are still unread.
  bool has_input_ended() const;
  int error() const;
  Endpoint local_endpoint() const;

  void set_shares_port(bool shares) const { set_option(SOL_SOCKET, SO_REUSEPORT, shares ? 1 : 0); }
  void shut_down_output() const;
  // Makes close() send a reset, which a peer cannot take for the end of a message.
  void reset_on_close() const;
  void close();

  explicit operator bool() const { return descriptor_ >= 0; }
  int descriptor() const { return descriptor_; }

 private:
  explicit Socket(int descriptor) : descriptor_(descriptor) {}
  static Socket open(const Endpoint& endpoint);
  void set_option(int level, int name, int value) const;

  int descriptor_ = -1;
};

// "connection refused" for ECONNREFUSED.
std::string describe_error(int error);

}  // namespace penstock::net
