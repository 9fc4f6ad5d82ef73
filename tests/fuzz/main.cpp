// One libFuzzer program for all targets: `fuzz --target=NAME --seeds=FOLDER [LIBFUZZER
// ARGUMENT]...` The target's seeds are written to the folder. With no target, it lists them.

#include <cstdint>
#include <cstdlib>
#include <format>
#include <fstream>
#include <map>
#include <print>
#include <random>
#include <span>

#include "fuzz/target.hpp"

namespace penstock::fuzz {
namespace {

const Target* chosen = nullptr;

std::map<std::string_view, const Target*>& targets() {
  static std::map<std::string_view, const Target*> all;
  return all;
}

std::string_view option(std::span<char*> arguments, std::string_view prefix) {
  for (const std::string_view argument : arguments) {
    if (argument.starts_with(prefix)) return argument.substr(prefix.size());
  }
  return {};
}

void choose_target(std::span<char*> arguments) {
  const std::string_view name = option(arguments, "--target=");
  if (!targets().contains(name)) {
    if (!name.empty()) std::print(stderr, "There is no target {}. There are:\n", name);
    for (const auto& [known, target] : targets()) std::print("{}\n", known);
    std::exit(name.empty() ? 0 : 2);
  }
  chosen = targets()[name];
  const std::string_view folder = option(arguments, "--seeds=");
  for (std::size_t index = 0; !folder.empty() && index < chosen->seeds.size(); ++index) {
    std::ofstream(std::format("{}/seed-{}", folder, index)) << chosen->seeds[index];
  }
}

}  // namespace

Target::Target(std::string_view target_name, Run target_run, std::vector<std::string> target_seeds)
    : name(target_name), run(target_run), seeds(std::move(target_seeds)) {
  targets()[name] = this;
}

void require(bool holds, std::string_view property) {
  if (holds) return;
  std::print(stderr, "Does not hold: {}\n", property);
  std::abort();
}

void require_same(std::string_view one, std::string_view other, std::string_view property) {
  if (one != other) std::print(stderr, "One:   {:?}\nOther: {:?}\n", one, other);
  require(one == other, property);
}

std::vector<std::string_view> cut(std::string_view bytes, std::size_t most_pieces) {
  std::minstd_rand random(std::hash<std::string_view>()(bytes));
  const std::size_t longest = 1 + 2 * bytes.size() / most_pieces;
  std::vector<std::string_view> pieces;
  while (!bytes.empty()) {
    pieces.push_back(bytes.substr(0, 1 + random() % longest));
    bytes.remove_prefix(pieces.back().size());
  }
  return pieces;
}

}  // namespace penstock::fuzz

extern "C" int LLVMFuzzerInitialize(const int* count, char*** arguments) {
  penstock::fuzz::choose_target(std::span(*arguments, *count));
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* bytes, std::size_t size) {
  penstock::fuzz::chosen->run({reinterpret_cast<const char*>(bytes), size});
  return 0;
}
