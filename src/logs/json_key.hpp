#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "logs/log_entry.hpp"

// What the keys of a JSON log mean.
namespace penstock::logs {

enum class FieldRole {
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
  // The client's address, as the server worked it out from forwarding headers.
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

  // Null if too many keys are remembered already. Keys with a role get extra room.
  JsonKey* child(std::string_view name, LogSchema& schema) {
    // Lines mostly repeat the keys of the one before, in the same order.
    if (next_ >= children_.size()) next_ = 0;
    if (!children_.empty() && children_[next_].name_ == name) return &children_[next_++];
    return search(name, schema);
  }

  FieldRole role = FieldRole::none;
  // Of several keys in one role, the lowest rank counts.
  unsigned rank = 0;
  Column* column = nullptr;
  // Set on a key that identifies the server: the unit of that server's `duration`.
  Duration duration_unit{};

 private:
  JsonKey* search(std::string_view name, LogSchema& schema);
  bool interpret(LogSchema& schema);

  std::string name_;
  // The keys from the root, joined by dots, in lower case and with `_` for `-`.
  std::string path_;
  std::vector<JsonKey> children_;
  std::size_t next_ = 0;
};

}  // namespace penstock::logs
