#pragma once

#include <string>
#include <string_view>

#include "base/digest.hpp"
#include "redis/discovery.hpp"

// The names of keys in Redis. Later releases must find what earlier ones stored, so none of this
// may change without a new format number.
//
//   PREFIX:1:LIMIT:{CALLER}     a counter
//   PREFIX:1:secret             what callers' digests are keyed with
//   PREFIX:1:secret:{NUMBER}    each primary's copy of it, under the lowest number that lies there
namespace penstock::shared {

std::string secret_name(std::string_view prefix);
std::string secret_copy_name(std::string_view prefix, unsigned number);

// What the names of one limit's counters start with.
std::string limit_stem(std::string_view prefix, std::string_view identity);
// Cluster places a key by what is in its braces, so all of one caller's counters lie together.
void append_counter_name(std::string& names, std::string_view stem, const Digest& caller);
Digest caller_digest(const Digester& digester, const Digest& fingerprint);

unsigned slot_of(std::string_view name);
unsigned slot_of(const Digest& caller);

}  // namespace penstock::shared
