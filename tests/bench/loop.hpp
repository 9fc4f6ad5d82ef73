#pragma once

#include <arpa/inet.h>
#include <fcntl.h>
#include <netinet/tcp.h>
#include <sys/epoll.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <span>
#include <string>
#include <string_view>
#include <vector>

// The least that moves bytes over loopback TCP, for the benchmark's own programs.
namespace penstock::bench {

// Descriptors index plain tables.
constexpr std::size_t most_descriptors = 65536;

inline int checked(int result, const char* call) {
  if (result >= 0) return result;
  std::perror(call);
  std::exit(1);
}

// Calls the program's opened(socket), received(socket, bytes) and closed(socket). Output is queued
// without a bound, because every client of the benchmark waits for one reply before it asks again.
class Loop {
 public:
  void listen(const char* port) {
    listener_ = checked(::socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK, 0), "socket");
    enable(listener_, SOL_SOCKET, SO_REUSEADDR);
    enable(listener_, IPPROTO_TCP, TCP_NODELAY);
    const sockaddr_in address = loopback(port);
    checked(::bind(listener_, reinterpret_cast<const sockaddr*>(&address), sizeof address), "bind");
    checked(::listen(listener_, SOMAXCONN), "listen");
    watch(EPOLL_CTL_ADD, listener_, EPOLLIN);
  }

  int connect(const char* port) {
    const int socket = checked(::socket(AF_INET, SOCK_STREAM, 0), "socket");
    const sockaddr_in address = loopback(port);
    checked(::connect(socket, reinterpret_cast<const sockaddr*>(&address), sizeof address),
            "connect");
    enable(socket, IPPROTO_TCP, TCP_NODELAY);
    checked(::fcntl(socket, F_SETFL, O_NONBLOCK), "fcntl");
    watch(EPOLL_CTL_ADD, socket, EPOLLIN);
    return socket;
  }

  void send(int socket, std::string_view bytes) {
    std::string& unsent = unsent_.at(socket);
    if (unsent.empty()) {
      bytes.remove_prefix(write_some(socket, bytes));
      if (!bytes.empty()) watch(EPOLL_CTL_MOD, socket, EPOLLIN | EPOLLOUT);
    }
    unsent += bytes;
  }

  void close(int socket) {
    unsent_.at(socket).clear();
    ::close(socket);
  }

  template <class Program>
  void turn(Program& program) {
    const int count = ::epoll_wait(epoll_, events_.data(), static_cast<int>(events_.size()), 100);
    for (const epoll_event& event : std::span(events_.data(), count < 0 ? 0 : count)) {
      const int socket = event.data.fd;
      if (socket == listener_) {
        accept(program);
        continue;
      }
      if (event.events & EPOLLOUT) flush(socket);
      if (event.events != EPOLLOUT) read(program, socket);
    }
  }

 private:
  static sockaddr_in loopback(const char* port) {
    return {.sin_family = AF_INET,
            .sin_port = htons(static_cast<std::uint16_t>(std::stoi(port))),
            .sin_addr = {htonl(INADDR_LOOPBACK)}};
  }

  static void enable(int socket, int level, int option) {
    const int on = 1;
    checked(::setsockopt(socket, level, option, &on, sizeof on), "setsockopt");
  }

  static std::size_t write_some(int socket, std::string_view bytes) {
    const ssize_t sent = ::send(socket, bytes.data(), bytes.size(), MSG_NOSIGNAL);
    return sent < 0 ? 0 : sent;
  }

  void watch(int operation, int socket, std::uint32_t events) const {
    epoll_event event{.events = events, .data = {.fd = socket}};
    checked(::epoll_ctl(epoll_, operation, socket, &event), "epoll_ctl");
  }

  void flush(int socket) {
    std::string& unsent = unsent_.at(socket);
    if (unsent.empty()) return;
    unsent.erase(0, write_some(socket, unsent));
    if (unsent.empty()) watch(EPOLL_CTL_MOD, socket, EPOLLIN);
  }

  template <class Program>
  void accept(Program& program) {
    for (int socket; (socket = ::accept4(listener_, nullptr, nullptr, SOCK_NONBLOCK)) >= 0;) {
      watch(EPOLL_CTL_ADD, socket, EPOLLIN);
      program.opened(socket);
    }
  }

  template <class Program>
  void read(Program& program, int socket) {
    const ssize_t size = ::recv(socket, buffer_.data(), buffer_.size(), 0);
    if (size > 0) {
      program.received(socket, std::string_view(buffer_.data(), size));
    } else if (size == 0 || (errno != EAGAIN && errno != EBADF)) {
      // EBADF is a socket that the program closed earlier in this turn.
      close(socket);
      program.closed(socket);
    }
  }

  int epoll_ = checked(::epoll_create1(0), "epoll_create1");
  int listener_ = -1;
  std::array<epoll_event, 512> events_{};
  std::vector<char> buffer_ = std::vector<char>(256 * 1024);
  std::vector<std::string> unsent_ = std::vector<std::string>(most_descriptors);
};

}  // namespace penstock::bench
