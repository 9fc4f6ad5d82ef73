#pragma once

#include <unordered_map>
#include <vector>

#include "admission/matcher.hpp"
#include "logs/entry.hpp"

namespace penstock::simulate {

// The callers that a limit refuses most, in bounded memory. When it is full, it forgets the half
// that were refused least, so that whoever has a large share of the refusals stays.
class Ranking {
 public:
  static constexpr std::size_t capacity = 100'000;

  struct Caller {
    admission::MatchedLimit matched;
    // A line that has this caller's key.
    logs::Place place;
    std::uint64_t refused = 0;
    // The most refusals of this caller that can have been forgotten.
    std::uint64_t doubt = 0;
  };

  void add(const Digest& key, const admission::MatchedLimit& matched, logs::Place place);

  std::vector<Caller> top(std::size_t count) const;
  // Lower bounds, unless it is exact.
  std::size_t callers() const { return is_exact() ? callers_.size() : capacity; }
  bool is_exact() const { return doubt_ == 0; }

 private:
  void forget_half();

  std::unordered_map<Digest, Caller, Digest::Hash> callers_;
  std::uint64_t doubt_ = 0;
};

}  // namespace penstock::simulate
