#pragma once

#include <memory>

namespace penstock {

template <auto free>
struct FunctionDeleter {
  void operator()(auto* object) const { free(object); }
};

// An object of a C library, with the function that frees it.
template <class Object, auto free>
using Owned = std::unique_ptr<Object, FunctionDeleter<free>>;

}  // namespace penstock
