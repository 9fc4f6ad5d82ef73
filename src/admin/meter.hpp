#pragma once

#include <functional>
#include <memory>
#include <span>
#include <vector>

#include "limit/store.hpp"
#include "net/loop.hpp"

namespace penstock::admin {

// Reads and resets counters, wherever they are kept.
class Meter {
 public:
  // `is_sure` is false if the store could not be asked: nothing was reset, and what was read is
  // this node's last knowledge.
  using OnAnswer = std::function<void(std::span<const limit::Claim> claims, bool is_sure)>;

  Meter(net::Loop& loop, std::unique_ptr<limit::Store> store);
  ~Meter();

  // May call back before it returns. `on_answer` has to keep the claims' snapshot alive.
  void ask(limit::Purpose purpose, std::vector<limit::Claim> claims, OnAnswer on_answer);

 private:
  class Question;

  net::Loop& loop_;
  std::unique_ptr<limit::Store> store_;
  List<Question, Meter> questions_;
};

}  // namespace penstock::admin
