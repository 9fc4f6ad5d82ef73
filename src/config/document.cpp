#include "config/document.hpp"

#include <yaml-cpp/depthguard.h>
#include <yaml-cpp/eventhandler.h>
#include <yaml-cpp/exceptions.h>
#include <yaml-cpp/parser.h>

#include <array>
#include <cstdlib>
#include <expected>
#include <format>
#include <fstream>
#include <sstream>
#include <system_error>
#include <unordered_map>
#include <utility>

#include "base/text.hpp"

namespace penstock::config {
namespace {

constexpr std::size_t max_file_size = 256 << 20;
constexpr std::size_t max_expanded_size = 20'000'000;

using Kind = YamlNode::Kind;

// Replaces ${NAME} and ${NAME:-default}; $${ stands for ${. Returns what is wrong, if anything.
std::optional<std::string> expand_variables(std::string& text) {
  for (std::size_t start = 0; (start = text.find("${", start)) != std::string::npos;) {
    if (start > 0 && text[start - 1] == '$') {
      text.erase(start++, 1);
      continue;
    }
    const std::size_t end = text.find('}', start);
    if (end == std::string::npos) return "${ has no closing }; write $${ for the text itself";
    const std::string inside = text.substr(start + 2, end - start - 2);
    const std::size_t dash = inside.find(":-");
    const std::string name = inside.substr(0, dash);
    const char* const set = std::getenv(name.c_str());
    if (set == nullptr && dash == std::string::npos) {
      return std::format("the environment variable {} is not set", name);
    }
    std::string value = set == nullptr ? "" : set;
    if (value.empty() && dash != std::string::npos) value = inside.substr(dash + 2);
    text.replace(start, end - start + 1, value);
    start += value.size();
  }
  return std::nullopt;
}

// Rewrites what YAML and JSON allow and yaml-cpp does not: lines that end in a lone carriage
// return, and characters escaped as a UTF-16 pair. Text with zero bytes is UTF-16, and is left
// alone.
std::string make_parsable(const std::string& text) {
  if (text.contains('\0')) return text;
  const bool is_json = text.starts_with('[') || text.starts_with('{');
  const auto surrogate = [&](std::size_t at, unsigned first) -> std::optional<unsigned> {
    unsigned code = 0;
    if (!is_json || text[at] != '\\' || at + 6 > text.size() || text[at + 1] != 'u') return {};
    std::from_chars(&text[at + 2], &text[at + 6], code, 16);
    return code - first < 0x400 ? std::optional(code - first) : std::nullopt;
  };
  std::string parsable;
  for (std::size_t at = 0; at < text.size(); ++at) {
    const auto high = surrogate(at, 0xd800);
    if (const auto low = high ? surrogate(at + 6, 0xdc00) : std::nullopt) {
      parsable += std::format("\\U{:08x}", 0x10000 + (*high << 10) + *low);
      at += 11;
    } else {
      parsable += text[at] == '\r' && text[at + 1] != '\n' ? '\n' : text[at];
    }
  }
  return parsable;
}

// Text pasted from a web page has these where YAML needs a space, and they look just like one.
std::optional<int> line_with_no_break_space(std::string_view text) {
  for (int number = 1; !text.empty(); ++number) {
    const std::string_view line = take_until(text, '\n');
    const std::size_t found = line.find("\u00a0");
    if (found == std::string_view::npos || line.find_first_of("#\"'") < found) continue;
    const std::string_view before = trim(line.substr(0, found));
    if (before.empty() || before.ends_with(':') || before.ends_with('-')) return number;
  }
  return std::nullopt;
}

std::string_view line_of(std::string_view text, int index) {
  for (; index > 0; --index) take_until(text, '\n');
  return take_until(text, '\n');
}

// The parser's message, and the likely cause where it does not give one.
std::string explain_syntax_error(const YAML::Exception& error, std::string_view text) {
  const std::string_view line = line_of(text, error.mark.line);
  std::string message = "this is not valid YAML: " + error.msg;
  if (line.substr(0, line.find_first_not_of(" \t")).contains('\t')) {
    message += "; indent with spaces, not tabs";
  } else if (error.msg.contains("flow")) {
    message += "; close each [ and {, and inside them quote any value that has { or ? in it";
  } else if (line.contains('*')) {
    message += "; quote a value that begins with *";
  }
  return message;
}

}  // namespace

std::expected<std::string, std::string> LoadReport::read_file(const std::string& path) {
  files.push_back(path);
  std::ifstream in(path, std::ios::binary);
  std::string text;
  std::array<char, 65536> block;
  while (in && text.size() <= max_file_size) {
    in.read(block.data(), block.size());
    text.append(block.data(), in.gcount());
  }
  if (in.eof() && !in.bad()) return text;
  return std::unexpected(in ? "it is larger than 256 MiB" : std::generic_category().message(errno));
}

class Document::Builder final : public YAML::EventHandler {
 public:
  explicit Builder(Document& document) : document_(document) {}

  void OnDocumentStart(const YAML::Mark& /*mark*/) override { anchors_.clear(); }
  void OnDocumentEnd() override {}

  void OnNull(const YAML::Mark& mark, YAML::anchor_t anchor) override {
    // An absent value is reported where the next thing starts; its key says more.
    YamlNode& node = make(Kind::null, mark);
    if (expects_value()) {
      node.line = open_.back().node->children.back()->line;
      node.column = open_.back().node->children.back()->column;
    }
    close(node, anchor);
  }

  void OnAlias(const YAML::Mark& mark, YAML::anchor_t anchor) override {
    if (const auto found = anchors_.find(anchor); found != anchors_.end()) {
      return close(*found->second, YAML::NullAnchor);
    }
    YamlNode& node = make(Kind::invalid, mark);
    add_error(node, "this alias is inside the value that it stands for");
    close(node, YAML::NullAnchor);
  }

  void OnScalar(const YAML::Mark& mark, const std::string& /*tag*/, YAML::anchor_t anchor,
                const std::string& value) override {
    YamlNode& node = make(Kind::scalar, mark);
    node.text = value;
    if (const auto problem = expand_variables(node.text)) {
      add_error(node, *problem);
      node.kind = Kind::invalid;
    }
    close(node, anchor);
  }

  void OnSequenceStart(const YAML::Mark& mark, const std::string& /*tag*/, YAML::anchor_t anchor,
                       YAML::EmitterStyle::value /*style*/) override {
    open_.push_back({&make(Kind::list, mark), anchor});
  }

  void OnMapStart(const YAML::Mark& mark, const std::string& /*tag*/, YAML::anchor_t anchor,
                  YAML::EmitterStyle::value /*style*/) override {
    open_.push_back({&make(Kind::map, mark), anchor});
  }

  void OnSequenceEnd() override {
    const OpenNode ended = open_.back();
    open_.pop_back();
    close(*ended.node, ended.anchor);
  }

  void OnMapEnd() override {
    resolve_keys(*open_.back().node);
    OnSequenceEnd();
  }

 private:
  struct OpenNode {
    YamlNode* node;
    YAML::anchor_t anchor;
  };

  bool expects_value() const {
    return !open_.empty() && open_.back().node->kind == Kind::map &&
           open_.back().node->children.size() % 2 == 1;
  }

  YamlNode& make(Kind kind, const YAML::Mark& mark) {
    return document_.nodes_.emplace_back(
        YamlNode{kind, mark.line + 1, mark.column + 1, &document_});
  }

  void add_error(const YamlNode& node, std::string message) {
    document_.error(node.line, node.column, std::move(message));
  }

  void close(const YamlNode& node, YAML::anchor_t anchor) {
    if (anchor != YAML::NullAnchor) anchors_[anchor] = &node;
    if (!open_.empty()) {
      YamlNode& parent = *open_.back().node;
      parent.children.push_back(&node);
      parent.expanded_size += node.expanded_size;
      if (parent.expanded_size > max_expanded_size) throw std::length_error("too many values");
    } else if (node.kind != Kind::null && document_.root_ != nullptr) {
      add_error(node, "a second YAML document begins here; the file must hold only one");
    } else if (node.kind != Kind::null) {
      document_.root_ = &node;
    }
  }

  // Drops repeated keys, and adds those of `<<` that the map does not set itself.
  void resolve_keys(YamlNode& map) {
    const std::vector<const YamlNode*> written = std::exchange(map.children, {});
    std::unordered_map<std::string_view, int> lines;
    std::vector<const YamlNode*> merged;
    for (std::size_t index = 0; index + 1 < written.size(); index += 2) {
      const YamlNode& key = *written[index];
      const YamlNode* const value = written[index + 1];
      if (key.kind != Kind::scalar) {
        if (key.kind != Kind::invalid) add_error(key, "a key must be plain text");
      } else if (key.text == "<<") {
        merged.append_range(value->kind == Kind::list ? value->children : std::vector{value});
      } else if (const auto [first, is_new] = lines.emplace(key.text, key.line); !is_new) {
        add_error(key, std::format("\"{}\" is already set on line {}", key.text, first->second));
      } else {
        map.children.insert(map.children.end(), {&key, value});
      }
    }
    for (const YamlNode* source : merged) {
      if (source->kind != Kind::map) {
        add_error(*source, "<< takes a map, or a list of maps");
        continue;
      }
      for (std::size_t index = 0; index < source->children.size(); index += 2) {
        if (!lines.emplace(source->children[index]->text, 0).second) continue;
        map.children.insert(map.children.end(),
                            {source->children[index], source->children[index + 1]});
      }
    }
  }

  Document& document_;
  std::vector<OpenNode> open_;
  std::unordered_map<YAML::anchor_t, const YamlNode*> anchors_;
};

Document::Document(std::string path, const std::string& saved_text, LoadReport& report)
    : path_(std::move(path)), report_(report) {
  const std::string text = make_parsable(saved_text);
  if (const auto line = line_with_no_break_space(text)) {
    error(*line, 1, "this line has a no-break space (U+00A0); replace it with a plain space");
    return;
  }
  const std::size_t earlier_errors = report.errors.size();
  try {
    std::istringstream in(text);
    YAML::Parser parser(in);
    Builder builder(*this);
    // Given a stray comma, the parser would find empty documents for ever.
    for (int count = 0; count < 100 && parser.HandleNextDocument(builder);) ++count;
    if (root_ == nullptr) error(0, 0, "the file is empty");
    return;
  } catch (const YAML::DeepRecursion& problem) {
    error(problem.mark.line + 1, problem.mark.column + 1, "values are nested too deeply");
  } catch (const YAML::Exception& problem) {
    // Errors from before a syntax error are more likely to mislead than to help.
    report.errors.resize(earlier_errors);
    error(problem.mark.line + 1, problem.mark.column + 1, explain_syntax_error(problem, text));
  } catch (const std::length_error&) {
    error(0, 0,
          std::format("with its aliases written out, it has over {} values", max_expanded_size));
  }
  root_ = nullptr;
}

std::string Document::resolve(const std::string& path) const {
  return path.starts_with('/') ? path : path_.substr(0, path_.rfind('/') + 1) + path;
}

void Document::error(int line, int column, std::string message) const {
  report_.errors.push_back({path_, line, column, std::move(message)});
}

}  // namespace penstock::config
