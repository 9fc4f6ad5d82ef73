#pragma once

#include <string>
#include <string_view>

#include "http/message.hpp"

// The fields that tell an upstream who the original caller is.
namespace penstock::proxy {

// A name for `Via` that distinguishes this process from any other gateway, Penstock or not.
std::string make_pseudonym();

bool has_passed_through(const http::RequestHead& head, std::string_view pseudonym);

// Forwarding fields from a trusted peer are kept and extended. Those from any other are dropped.
void add_forwarding_fields(http::RequestHead& head, const http::Peer& peer, bool peer_is_trusted,
                           std::string_view pseudonym);

}  // namespace penstock::proxy
