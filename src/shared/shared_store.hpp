#pragma once

#include <memory>

#include "limit/store.hpp"

namespace penstock::net {
class Loop;
}

namespace penstock::shared {

class Status;

// Only a worker's trouble in reaching the store counts as an outage: no request is any the worse
// for the admin API's.
enum class User : std::uint8_t { admin, worker };

// One loop's store for counters that all nodes share. Call it before the loop runs: it runs the
// loop until Redis has answered or failed. Throws std::runtime_error if Redis rejects the settings.
std::unique_ptr<limit::Store> open_shared_store(net::Loop& loop, Status& status,
                                                User user = User::admin);

}  // namespace penstock::shared
