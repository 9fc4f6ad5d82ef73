#pragma once

#include "admission/policy.hpp"
#include "config/settings.hpp"
#include "config/value.hpp"

// The top-level keys that take one call to read. Each has a source file of its own.
namespace penstock::config {

// `listen` and `admin`, in listeners.cpp.
std::vector<net::ListenerSettings> read_listeners(Value listen);
std::optional<admin::AdminSettings> read_admin(Value admin,
                                               const std::vector<net::ListenerSettings>& others);

std::optional<shared::StoreSettings> read_store(Value value);

// One issuer, or a list of them.
void read_jwt(Value value, admission::Policy& policy, std::vector<upstream::FetchUrl>& key_sets);

}  // namespace penstock::config
