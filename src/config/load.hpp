#pragma once

#include <expected>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "admission/policy.hpp"
#include "config/settings.hpp"

namespace penstock::config {

struct Overrides {
  // Every route goes here, and the file need not name an upstream.
  std::optional<upstream::ServerAddress> upstream;
  // For a file that has no `admin`.
  std::optional<admin::AdminSettings> admin;
  // False when nothing will be forwarded, so that a draft need not name one.
  bool needs_upstream = true;
};

struct Config {
  std::shared_ptr<admission::Policy> policy;
  Settings settings;
};

// Its policy is null when there are errors.
struct Loaded : Config {
  // One line each, as in `routes.yaml:12:5: unknown key "limt"; did you mean "limit"?`.
  std::vector<std::string> errors;
  // Every file that was read or tried, to be watched.
  std::vector<std::string> files;
};

Loaded load(const std::string& path, const Overrides& overrides = {});

// The same for text that is used in place of the file at `path`.
Loaded load_text(const std::string& text, const std::string& path, const Overrides& overrides = {});

// Reads `admin` alone: a running gateway can be reached even while the rest of its file is wrong.
std::expected<std::optional<admin::AdminSettings>, std::vector<std::string>> load_admin(
    const std::string& path);

}  // namespace penstock::config
