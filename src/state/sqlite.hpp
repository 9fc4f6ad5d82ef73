#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <stdexcept>
#include <string>

struct sqlite3;
struct sqlite3_stmt;

// SQLite's C interface with owners and exceptions.
namespace penstock::state {

struct SqliteError : std::runtime_error {
  SqliteError(int primary_code, const std::string& message)
      : std::runtime_error(message), code(primary_code) {}
  int code;
};

using Bytes = std::span<const std::byte>;

class Statement {
 public:
  Statement(sqlite3* database, const char* sql);

  // Starts anew with these parameters. Bytes and text are not copied.
  template <class... Values>
  Statement& with(const Values&... values) {
    reset();
    [[maybe_unused]] int position = 0;
    (bind(++position, values), ...);
    return *this;
  }

  // Whether there is another row.
  bool step();

  std::int64_t integer(int column) const;
  // Holds until the next step().
  Bytes bytes(int column) const;
  std::string text(int column) const;

 private:
  void reset();
  void bind(int position, std::int64_t value);
  void bind(int position, Bytes value);
  void bind(int position, const std::string& value);

  std::unique_ptr<sqlite3_stmt, int (*)(sqlite3_stmt*)> statement_;
};

class Database {
 public:
  // The file must exist.
  explicit Database(const std::string& path);

  void execute(const std::string& sql);
  Statement prepare(const char* sql) { return {database_.get(), sql}; }
  // The first column of the first row.
  std::int64_t integer(const char* sql);
  std::int64_t last_row_id() const;
  // Does nothing outside a transaction.
  void roll_back() noexcept;

 private:
  std::unique_ptr<sqlite3, int (*)(sqlite3*)> database_;
};

}  // namespace penstock::state
