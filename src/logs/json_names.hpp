#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "logs/entry.hpp"

// What the keys of a JSON log mean.
namespace penstock::logs {

enum class Role {
  start_time,
  end_time,
  request_line,
  method,
  target,
  // A target that may have been rewritten, or have lost its query.
  path,
  query,
  host,
  peer,
  // Whom the server took for the client, having read the forwarding headers.
  client,
  status,
  seconds,
  // In a unit that depends on the server.
  duration,
  header,
  none,
};

// A key, and those that have been seen inside it.
class JsonKey {
 public:
  // The root.
  JsonKey() = default;

  // Null past the most that are remembered, unless it means something.
  JsonKey* child(std::string_view spelled, Contents& contents) {
    // Lines mostly repeat the keys of the one before, in the same order.
    if (next_ >= children_.size()) next_ = 0;
    if (!children_.empty() && children_[next_].spelled_ == spelled) return &children_[next_++];
    return search(spelled, contents);
  }

  Role role = Role::none;
  // Of several keys in one role, the lowest rank counts.
  unsigned rank = 0;
  Column* column = nullptr;
  // Set on a key by which a server can be told: the unit of that server's `duration`.
  Duration duration_unit{};

 private:
  JsonKey* search(std::string_view spelled, Contents& contents);
  bool interpret(Contents& contents);

  std::string spelled_;
  // The keys from the root, joined by dots, in lower case and with `_` for `-`.
  std::string path_;
  std::vector<JsonKey> children_;
  std::size_t next_ = 0;
};

}  // namespace penstock::logs
