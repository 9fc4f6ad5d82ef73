#pragma once

#include <functional>
#include <memory>
#include <span>

#include "limit/store.hpp"
#include "net/loop.hpp"

namespace penstock::admin {

// Reads and resets counters, wherever they are kept.
class StoreClient {
 public:
  // `is_authoritative` is false if the store could not be asked: nothing was reset, and what was
  // read is this node's last known value.
  using OnAnswer =
      std::function<void(std::span<const limit::DecisionEntry> entries, bool is_authoritative)>;

  StoreClient(net::Loop& loop, std::unique_ptr<limit::Store> store);
  ~StoreClient();

  // May call back before it returns. `on_answer` has to keep the checks' policy alive.
  void ask(limit::Purpose purpose, std::span<const limit::CounterCheck> checks, OnAnswer on_answer);

 private:
  class StoreQuery;

  net::Loop& loop_;
  std::unique_ptr<limit::Store> store_;
  List<StoreQuery, StoreClient> queries_;
};

}  // namespace penstock::admin
