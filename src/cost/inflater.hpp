#pragma once

#include <functional>
#include <memory>
#include <string_view>

#include "base/counted_memory.hpp"

struct z_stream_s;

namespace penstock::cost {

// Undoes gzip or deflate as the bytes stream past.
class Inflater {
 public:
  static constexpr std::size_t memory = 40 * 1024;

  // Whether this is a Content-Encoding that it can undo.
  static bool knows(std::string_view coding);

  Inflater();
  ~Inflater();

  // Calls `take` with each piece that results. Damaged input gives nothing from there on.
  void feed(std::string_view bytes, const std::function<void(std::string_view)>& take);

 private:
  // Null until the first byte has told the format.
  std::unique_ptr<z_stream_s> stream_;
  MemoryEstimate memory_{memory};
};

}  // namespace penstock::cost
