#pragma once

#include <nghttp2/nghttp2.h>

namespace penstock::h2 {

// nghttp2 allocates several small objects for each stream, and frees them in batches that overflow
// malloc's own per-thread cache. This allocator keeps a longer list of spares for each thread.
nghttp2_mem* recycling_allocator();
// Frees the calling thread's spares.
void free_spares();

}  // namespace penstock::h2
