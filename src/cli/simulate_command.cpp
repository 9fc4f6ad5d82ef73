#include <sys/stat.h>
#include <unistd.h>

#include <cstring>
#include <format>
#include <fstream>
#include <print>

#include "base/humanize.hpp"
#include "base/unicode.hpp"
#include "cli/commands.hpp"
#include "server/machine.hpp"
#include "simulate/output.hpp"
#include "simulate/simulation.hpp"

namespace penstock::cli {
namespace {

using logs::BadInput;

// One line on a terminal, written over and over, and gone at the end.
class ProgressLine {
 public:
  ProgressLine() = default;
  ProgressLine(const ProgressLine&) = delete;
  ProgressLine& operator=(const ProgressLine&) = delete;
  ~ProgressLine() {
    if (is_shown_) std::fputs("\r\x1b[K", stderr);
  }

  void show(std::uint64_t lines, std::optional<double> share) {
    if (isatty(STDERR_FILENO) == 0) return;
    is_shown_ = true;
    std::print(stderr, "\r\x1b[KRead {}{}", pluralized(lines, "line"),
               share ? std::format(" ({:.0f}%)", 100 * *share) : "");
  }

 private:
  bool is_shown_ = false;
};

// `--svg access.log access.log.1` must not overwrite a log.
void check_may_replace(const std::string& path) {
  struct stat status{};
  if (stat(path.c_str(), &status) != 0 || !S_ISREG(status.st_mode) || status.st_size == 0) return;
  if (path.ends_with(".svg") || std::ifstream(path).peek() == '<') return;
  throw BadInput(std::format("--svg would overwrite {}, which is not a picture", printable(path)));
}

void write_file(const std::string& path, const std::string& content) {
  std::ofstream file(path);
  file << content;
  file.close();
  if (file) return;
  throw std::runtime_error(
      std::format("cannot write {}: {}", printable(path), std::strerror(errno)));
}

template <class Result>
void present(const Result& result, const SimulateOptions& options) {
  std::print("{}", options.json ? to_json(result) : to_text(result));
  if (std::fflush(stdout) != 0) throw std::runtime_error("cannot write the report");
  if (options.svg_path) write_file(*options.svg_path, to_svg(result));
}

simulate::Report replay(const std::string& config_path, const SimulateOptions& options) {
  const auto load = [&] { return load_config(config_path, {.needs_upstream = false}).policy; };
  // All the logs are open at once.
  server::raise_descriptor_limit();
  ProgressLine progress;
  return simulate::run({load, options.logs, options.compare,
                        [&](auto lines, auto share) { progress.show(lines, share); }});
}

}  // namespace

void run_simulation(const std::string& config_path, const SimulateOptions& options) try {
  if (options.boundary && !options.logs.empty()) throw BadInput("--boundary takes no log");
  if (options.svg_path) check_may_replace(*options.svg_path);
  if (options.boundary) return present(simulate::simulate_boundary(*options.boundary), options);
  if (options.logs.empty()) {
    throw BadInput("simulate needs an access log (- for standard input), or --boundary RATE");
  }
  const simulate::Report findings = replay(config_path, options);
  if (findings.lines == 0) throw BadInput("the log is empty");
  if (findings.totals.requests() == 0) {
    std::println(stderr, "{}", skipped_text(findings).substr(1));
    throw BadInput("no line of the log could be read; `penstock simulate --help` has the formats");
  }
  present(findings, options);
} catch (const BadInput& error) {
  throw UsageError(std::format("penstock: {}", error.what()));
}

}  // namespace penstock::cli
