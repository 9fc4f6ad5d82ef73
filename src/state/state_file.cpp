#include "state/state_file.hpp"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <bit>
#include <cstring>
#include <filesystem>
#include <format>
#include <unordered_map>

#include "base/log.hpp"
#include "state/sqlite.hpp"

namespace penstock::state {
namespace {

using limit::Counters;
using limit::Records;

static_assert(std::endian::native == std::endian::little,
              "keys and cells are saved as little-endian 64-bit numbers");

// "Pnst", which tells this file from any other SQLite file.
constexpr std::int64_t application_id = 0x506e7374;

// A limit's `secret` makes its keys' digests. The journal's `cells` are limit::Records, with times
// in nanoseconds since 1970; read in order, its rows give every counter's latest state.
//
// A save only appends, so its cost depends on what has changed, not on what is stored. To keep the
// journal short, it also appends the same amount of a rolling copy of the limit. When a copy is
// complete, the rows from before it began are deleted.
constexpr const char* schema = R"(
  CREATE TABLE limits (
    id INTEGER PRIMARY KEY AUTOINCREMENT, identity TEXT NOT NULL UNIQUE, secret BLOB NOT NULL,
    algorithm INTEGER NOT NULL, follows_clock INTEGER NOT NULL, cells INTEGER NOT NULL,
    period INTEGER NOT NULL);
  CREATE TABLE journal (
    id INTEGER PRIMARY KEY AUTOINCREMENT, limit_id INTEGER NOT NULL, are_bans INTEGER NOT NULL,
    checksum INTEGER NOT NULL, cells BLOB NOT NULL);
  CREATE INDEX journal_by_limit ON journal (limit_id);)";

// A row takes no more records once it has this many cells.
constexpr std::size_t cells_per_row = 16'384;
// How much one save copies, at most, to make up for earlier runs.
constexpr std::int64_t max_catch_up = 250'000;

// How far one limit's rolling copy has come. Credit and backlog are in cells.
struct CopyProgress {
  std::size_t next_part = 0;
  std::int64_t last_row_before = 0;
  std::int64_t credit = 0;
  // Extra copying, for the old rows left by runs that ended in the middle of a copy.
  std::int64_t backlog = 0;
};

[[noreturn]] void fail(const std::string& message) { throw std::runtime_error(message); }

[[noreturn]] void fail_to_write(const std::string& path, const std::string& why) {
  fail(std::format(
      "cannot save counters in {}: {}; set state_dir to a folder that can be written, or to none",
      path, why));
}

[[noreturn]] void fail_as_damaged(const std::string& path, const std::string& why) {
  fail(std::format(
      "the state file {} is damaged ({}) and has been left as it is; restore it from a backup, or "
      "move it away to start every counter afresh",
      path, why));
}

[[noreturn]] void fail_to_open(const std::string& path, const SqliteError& error) {
  if (error.code == SQLITE_CORRUPT || error.code == SQLITE_NOTADB || error.code == SQLITE_ERROR) {
    fail_as_damaged(path, error.what());
  }
  fail_to_write(path, error.what());
}

// Keeps other gateways out of the directory for as long as it lives.
class DirectoryLock {
 public:
  explicit DirectoryLock(const std::string& directory) {
    std::error_code error;
    if (std::filesystem::create_directories(directory, error)) chmod(directory.c_str(), 0700);
    if (error) fail_to_write(directory, error.message());
    descriptor_ = open((directory + "/lock").c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    if (descriptor_ < 0) fail_to_write(directory, std::generic_category().message(errno));
    if (flock(descriptor_, LOCK_EX | LOCK_NB) == 0) return;
    const int cause = errno;
    close(descriptor_);
    if (cause != EWOULDBLOCK) fail_to_write(directory, std::generic_category().message(cause));
    fail(std::format("another penstock keeps its counters in {}; give each its own state_dir",
                     directory));
  }
  DirectoryLock(const DirectoryLock&) = delete;
  DirectoryLock& operator=(const DirectoryLock&) = delete;
  ~DirectoryLock() { close(descriptor_); }

 private:
  int descriptor_ = -1;
};

// SQLite would let everyone read a file that it creates.
std::string create_private_file(const std::string& path) {
  const int descriptor = open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0600);
  if (descriptor < 0) fail_to_write(path, std::generic_category().message(errno));
  close(descriptor);
  return path;
}

template <class Object>
bool copy_from(Blob bytes, std::span<Object> objects) {
  if (bytes.empty() || bytes.size() != objects.size_bytes()) return false;
  std::memcpy(objects.data(), bytes.data(), bytes.size());
  return true;
}

// SQLite checks its own structure, but not what is in a blob.
std::int64_t checksum_of(const Counters& counters, Blob bytes) {
  return static_cast<std::int64_t>(
      counters.digester()({reinterpret_cast<const char*>(bytes.data()), bytes.size()}).high);
}

std::int64_t cells_in(const std::vector<Records>& all) {
  std::int64_t count = 0;
  for (const Records& records : all) count += std::ssize(records.cells);
  return count;
}

}  // namespace

class StateFile::Impl {
 public:
  explicit Impl(const std::string& directory)
      : path_(path_in(directory)), lock_(directory), database_(create_private_file(path_)) {
    const bool is_new = check_format();
    // With the exclusive lock, the log needs no shared memory, which network file systems lack.
    database_.execute(
        "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA cache_size = -8192;"
        "PRAGMA journal_size_limit = 16777216");
    if (!is_new) return;
    database_.execute(
        std::format("BEGIN; {} PRAGMA application_id = {}; PRAGMA user_version = {}; COMMIT",
                    schema, application_id, format_version));
  }

  std::size_t load(limit::Registry& registry, Instant now) try {
    std::size_t count = 0;
    for (const auto& [id, counters] : load_limits(registry)) {
      const std::int64_t cells = replay(id, *counters, now);
      const std::size_t held = counters->size() + counters->ban_count();
      const auto needed =
          static_cast<std::int64_t>(held * (limit::width_of(counters->shape()) + 1));
      progress_[id].backlog = cells > 3 * needed ? needed : 0;
      if (held == 0) expired_limits_.push_back(id);
      count += held;
    }
    return count;
  } catch (const SqliteError& error) {
    fail_to_open(path_, error);
  }

  void save(const limit::Registry& registry, Instant now) {
    std::vector<std::pair<std::shared_ptr<Counters>, std::vector<Records>>> changes;
    for (const auto& counters : registry.all()) {
      std::vector<Records> records = counters->take_changes(now);
      if (!records.empty()) changes.emplace_back(counters, std::move(records));
    }
    if (changes.empty()) return;
    const auto progress_before = progress_;
    try {
      database_.execute("BEGIN");
      delete_expired_limits();
      for (const auto& [counters, records] : changes) write(*counters, records, now);
      database_.execute("COMMIT");
      expired_limits_.clear();
    } catch (const SqliteError& error) {
      database_.roll_back();
      progress_ = progress_before;
      for (const auto& [counters, all] : changes) {
        for (const Records& records : all) counters->requeue_changes(records);
      }
      fail(std::format("cannot save counters in {}: {}", path_, error.what()));
    }
  }

 private:
  // Writes nothing. Returns whether the file is new.
  bool check_format() {
    database_.execute("PRAGMA locking_mode = EXCLUSIVE");
    const std::int64_t file_id = database_.integer("PRAGMA application_id");
    if (file_id == 0 && database_.integer("SELECT count(*) FROM sqlite_master") == 0) return true;
    if (file_id != application_id) fail_as_damaged(path_, "it is some other program's database");
    const std::int64_t version = database_.integer("PRAGMA user_version");
    if (version > format_version) {
      fail(std::format(
          "the state file {} has format {}, from a newer penstock than this one (format {}), and "
          "has been left as it is; upgrade, or move it away to start every counter afresh",
          path_, version, format_version));
    }
    Statement check = database_.prepare("PRAGMA quick_check(1)");
    check.step();
    if (check.text(0) != "ok") fail_as_damaged(path_, "it fails SQLite's integrity check");
    return false;
  }

  std::unordered_map<std::int64_t, std::shared_ptr<Counters>> load_limits(
      limit::Registry& registry) {
    std::unordered_map<std::int64_t, std::shared_ptr<Counters>> by_id;
    Statement rows = database_.prepare(
        "SELECT id, identity, secret, algorithm, follows_clock, cells, period FROM limits");
    while (rows.step()) {
      Digester::Key secret{};
      const limit::Shape shape{static_cast<limit::Algorithm>(rows.integer(3)), rows.integer(4) != 0,
                               static_cast<unsigned>(rows.integer(5)), Duration(rows.integer(6))};
      if (!copy_from(rows.bytes(2), std::span<std::uint8_t>(secret)) ||
          shape.algorithm >= limit::Algorithm::concurrency || shape.cells > limit::max_cells) {
        fail_as_damaged(path_, "a limit makes no sense");
      }
      auto counters = registry.open(rows.text(1), shape, Digester(secret));
      // It has been counting since before the file was needed, under another secret.
      if (counters->digester().secret() != secret) {
        log::warn("bans saved by an earlier run are dropped for a limit that is already counting");
        continue;
      }
      by_id.emplace(rows.integer(0), std::move(counters));
    }
    return by_id;
  }

  // Counters that were dropped and made again have a new secret, and so get a new id.
  std::int64_t id_of(const Counters& counters) {
    const Blob secret = std::as_bytes(std::span(counters.digester().secret()));
    Statement known = database_.prepare("SELECT id FROM limits WHERE identity = ? AND secret = ?");
    if (known.with(counters.identity(), secret).step()) return known.integer(0);
    database_
        .prepare("DELETE FROM journal WHERE limit_id = (SELECT id FROM limits WHERE identity = ?)")
        .with(counters.identity())
        .step();
    const limit::Shape& shape = counters.shape();
    database_.prepare("INSERT OR REPLACE INTO limits VALUES (NULL, ?, ?, ?, ?, ?, ?)")
        .with(counters.identity(), secret, static_cast<std::int64_t>(shape.algorithm),
              std::int64_t{shape.follows_clock}, std::int64_t{shape.cells}, shape.period.count())
        .step();
    return database_.last_row_id();
  }

  // Returns how many cells the limit's rows have.
  std::int64_t replay(std::int64_t limit_id, Counters& counters, Instant now) {
    std::int64_t cells = 0;
    Records records;
    Statement rows = database_.prepare(
        "SELECT are_bans, checksum, cells FROM journal WHERE limit_id = ? ORDER BY id");
    for (rows.with(limit_id); rows.step(); cells += std::ssize(records.cells)) {
      records.table = rows.integer(0) != 0 ? Records::Table::bans : Records::Table::counts;
      records.cells.resize(rows.bytes(2).size() / sizeof(limit::Cell));
      if (rows.integer(1) != checksum_of(counters, rows.bytes(2)) ||
          !copy_from(rows.bytes(2), std::span(records.cells)) || !counters.restore(records, now)) {
        fail_as_damaged(path_, "some counters fail their checksum");
      }
    }
    return cells;
  }

  void write(Counters& counters, const std::vector<Records>& changes, Instant now) {
    const std::int64_t limit_id = id_of(counters);
    append(limit_id, counters, changes);

    CopyProgress& progress = progress_[limit_id];
    const std::int64_t catch_up = std::min(progress.backlog, max_catch_up);
    progress.backlog -= catch_up;
    progress.credit += cells_in(changes) + catch_up;
    if (progress.next_part == 0) progress.last_row_before = database_.last_row_id();
    std::vector<Records> copies;
    while (progress.credit >= 0 && progress.next_part < Counters::part_count) {
      std::vector<Records> part = counters.copy(progress.next_part++, now);
      progress.credit -= cells_in(part);
      std::ranges::move(part, std::back_inserter(copies));
    }
    append(limit_id, counters, copies);
    if (progress.next_part < Counters::part_count) return;
    database_.prepare("DELETE FROM journal WHERE limit_id = ? AND id <= ?")
        .with(limit_id, progress.last_row_before)
        .step();
    progress = {};
  }

  void append(std::int64_t limit_id, const Counters& counters, const std::vector<Records>& all) {
    Statement insert = database_.prepare("INSERT INTO journal VALUES (NULL, ?, ?, ?, ?)");
    for (const bool are_bans : {false, true}) {
      std::vector<limit::Cell> row;
      const auto flush = [&] {
        const Blob bytes = std::as_bytes(std::span(row));
        insert.with(limit_id, std::int64_t{are_bans}, checksum_of(counters, bytes), bytes).step();
        row.clear();
      };
      for (const Records& records : all) {
        if ((records.table == Records::Table::bans) != are_bans) continue;
        row.insert(row.end(), records.cells.begin(), records.cells.end());
        if (row.size() >= cells_per_row) flush();
      }
      if (!row.empty()) flush();
    }
  }

  void delete_expired_limits() {
    for (const std::int64_t id : expired_limits_) {
      database_.prepare("DELETE FROM limits WHERE id = ?").with(id).step();
      database_.prepare("DELETE FROM journal WHERE limit_id = ?").with(id).step();
    }
  }

  std::string path_;
  DirectoryLock lock_;
  Database database_;
  std::unordered_map<std::int64_t, CopyProgress> progress_;
  // Found with nothing left to keep. Loading writes nothing, so the first save deletes them.
  std::vector<std::int64_t> expired_limits_;
};

std::string StateFile::path_in(const std::string& directory) { return directory + "/state.db"; }

StateFile::StateFile(const std::string& directory) {
  try {
    impl_ = std::make_unique<Impl>(directory);
  } catch (const SqliteError& error) {
    fail_to_open(path_in(directory), error);
  }
}

StateFile::~StateFile() = default;

std::size_t StateFile::load(limit::Registry& registry, Instant now) {
  return impl_->load(registry, now);
}

void StateFile::save(const limit::Registry& registry, Instant now) { impl_->save(registry, now); }

}  // namespace penstock::state
