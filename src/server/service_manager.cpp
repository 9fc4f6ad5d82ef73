#include "server/service_manager.hpp"

#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <cstddef>
#include <cstdlib>
#include <format>

#include "base/time.hpp"

namespace penstock::server {
namespace {

// The protocol is this one datagram, and systemd's manual invites doing without its library.
void notify(std::string_view state) {
  const char* const path = std::getenv("NOTIFY_SOCKET");
  if (path == nullptr) return;
  sockaddr_un address{.sun_family = AF_UNIX};
  const std::size_t size = std::string_view(path).copy(address.sun_path, sizeof(address.sun_path));
  if (address.sun_path[0] == '@') address.sun_path[0] = '\0';
  const int descriptor = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
  sendto(descriptor, state.data(), state.size(), MSG_DONTWAIT,
         reinterpret_cast<const sockaddr*>(&address),
         static_cast<socklen_t>(offsetof(sockaddr_un, sun_path) + size));
  close(descriptor);
}

}  // namespace

void notify_ready() { notify("READY=1"); }

void notify_reloading() {
  notify(std::format("RELOADING=1\nMONOTONIC_USEC={}",
                     Instant::now().steady.time_since_epoch() / std::chrono::microseconds(1)));
}

void notify_replaced_by(pid_t id) { notify(std::format("MAINPID={}\nREADY=1", id)); }

void notify_stopping() { notify("STOPPING=1"); }

}  // namespace penstock::server
