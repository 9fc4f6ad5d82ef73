#pragma once

#include <deque>
#include <expected>
#include <string>
#include <vector>

namespace penstock::config {

class Document;

// What loading a config has to report, over all of its files.
struct LoadReport {
  struct Error {
    std::string file;
    // From 1; 0 when the error is about the whole file.
    int line = 0;
    int column = 0;
    std::string message;

    friend auto operator<=>(const Error&, const Error&) = default;
  };

  std::vector<Error> errors;
  std::vector<std::string> files;

  // Adds the file to those to watch, and returns its content or why it cannot be read.
  std::expected<std::string, std::string> read_file(const std::string& path);
};

struct YamlNode {
  // `invalid` stands for a value whose error has been reported.
  enum class Kind { null, scalar, list, map, invalid };

  Kind kind = Kind::null;
  int line = 0;
  int column = 0;
  const Document* document = nullptr;
  std::string text;
  // A list's items, or a map's keys and values in turn.
  std::vector<const YamlNode*> children;
  // How many nodes it has once its aliases are expanded.
  std::size_t expanded_size = 1;
};

// One YAML file, with aliases, merge keys and environment variables resolved.
class Document {
 public:
  Document(std::string path, const std::string& text, LoadReport& report);
  Document(const Document&) = delete;
  Document& operator=(const Document&) = delete;

  // Null if the file is empty or is not YAML, which has then been reported.
  const YamlNode* root() const { return root_; }

  // Relative to this file.
  std::string resolve(const std::string& path) const;
  void error(int line, int column, std::string message) const;
  LoadReport& report() const { return report_; }

 private:
  class Builder;

  std::string path_;
  LoadReport& report_;
  std::deque<YamlNode> nodes_;
  const YamlNode* root_ = nullptr;
};

}  // namespace penstock::config
