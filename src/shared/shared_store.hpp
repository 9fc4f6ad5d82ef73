#pragma once

#include <memory>

#include "limit/store.hpp"
#include "net/loop.hpp"
#include "shared/store_status.hpp"

namespace penstock::shared {

// Only a worker's failure to reach the store counts as an outage. The admin API's affects no
// request.
enum class StoreUser : std::uint8_t { admin, worker };

// One loop's store for counters that all nodes share. Call it before the loop runs: it runs the
// loop until Redis has answered or failed. Throws std::runtime_error if Redis rejects the settings.
std::unique_ptr<limit::Store> open_shared_store(net::Loop& loop, StoreStatus& status,
                                                StoreUser user = StoreUser::admin);

}  // namespace penstock::shared
