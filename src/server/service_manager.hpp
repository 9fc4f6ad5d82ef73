#pragma once

#include <sys/types.h>

// Tells systemd how the service is doing, if it has asked through NOTIFY_SOCKET.
namespace penstock::server {

void notify_ready();
void notify_reloading();
void notify_stopping();
// Another process is the service from now on.
void notify_replaced_by(pid_t id);

}  // namespace penstock::server
