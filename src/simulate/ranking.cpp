#include "simulate/ranking.hpp"

#include <algorithm>
#include <ranges>
#include <tuple>

namespace penstock::simulate {

void Ranking::add(const Digest& key, const admission::MatchedLimit& matched, logs::Place place) {
  auto found = callers_.find(key);
  if (found == callers_.end()) {
    if (callers_.size() == capacity) forget_half();
    found = callers_.emplace(key, Caller{matched, place, 0, doubt_}).first;
  }
  ++found->second.refused;
}

void Ranking::forget_half() {
  const auto most_refused = [](const auto& entry) {
    return entry.second.refused + entry.second.doubt;
  };
  std::vector<std::uint64_t> counts(callers_.size());
  std::ranges::transform(callers_, counts.begin(), most_refused);
  std::ranges::nth_element(counts, counts.begin() + capacity / 2);
  doubt_ = counts[capacity / 2];
  std::erase_if(callers_, [&](const auto& entry) { return most_refused(entry) <= doubt_; });
}

std::vector<Ranking::Caller> Ranking::top(std::size_t count) const {
  std::vector<Caller> top(std::min(count, callers_.size()));
  std::ranges::partial_sort_copy(callers_ | std::views::values, top,
                                 [](const Caller& one, const Caller& other) {
                                   return std::tie(other.refused, one.place.file, one.place.line) <
                                          std::tie(one.refused, other.place.file, other.place.line);
                                 });
  return top;
}

}  // namespace penstock::simulate
