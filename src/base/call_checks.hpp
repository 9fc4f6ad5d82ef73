#pragma once

#include <cassert>

// Assertions on which calls are on the stack. With NDEBUG they compile to nothing.
namespace penstock {

// Adds one to `depth` for as long as it lives.
struct CallScope {
#ifdef NDEBUG
  explicit CallScope(unsigned char& /*depth*/) {}
#else
  explicit CallScope(unsigned char& counter) : depth(++counter) {}
  ~CallScope() { --depth; }
  unsigned char& depth;
#endif
};

// Marks a call on a stream or a connection, during which no listener or handler may be called.
struct NoCallbacks : CallScope {
  NoCallbacks() : CallScope(active) {}
  static inline constinit thread_local unsigned char active = 0;
};

// Streams and connections call their listeners and handlers only through this.
auto& notify(auto* listener) {
  assert(NoCallbacks::active == 0);
  return *listener;
}

}  // namespace penstock
