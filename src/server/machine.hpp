#pragma once

#include <cstddef>

#include "net/socket.hpp"
#include "upstream/settings.hpp"

// What the machine, or the container, lets the process use, and how it reaches itself.
namespace penstock::server {

unsigned usable_cpus();

// The container's or the service's limit, or else all that the machine has.
std::size_t usable_memory();

// Raises the limit on open files as far as is allowed, and returns how many connections fit in it.
std::size_t raise_descriptor_limit();

// How this machine reaches a plain listener of its own: on loopback, if it is on every interface.
upstream::ServerAddress local_server_address(const net::Endpoint& listener);

}  // namespace penstock::server
