#pragma once

#include <sqlite3.h>

#include <cstdint>
#include <span>
#include <stdexcept>
#include <string>
#include <system_error>

#include "base/owned.hpp"

// SQLite's C interface with RAII and exceptions.
namespace penstock::state {

struct SqliteError : std::runtime_error {
  SqliteError(int primary_code, const std::string& message)
      : std::runtime_error(message), code(primary_code) {}
  int code;
};

inline void throw_if_failed(sqlite3* database, int result) {
  if (result == SQLITE_OK || result == SQLITE_ROW || result == SQLITE_DONE) return;
  std::string message = sqlite3_errmsg(database);
  const int cause = sqlite3_system_errno(database);
  if ((result == SQLITE_IOERR || result == SQLITE_CANTOPEN) && cause != 0) {
    message += ": " + std::generic_category().message(cause);
  }
  throw SqliteError(result, message);
}

using Blob = std::span<const std::byte>;

class Statement {
 public:
  Statement(sqlite3* database, const char* sql) {
    const int result = sqlite3_prepare_v2(database, sql, -1, std::out_ptr(statement_), nullptr);
    throw_if_failed(database, result);
  }

  // Resets it and binds these parameters. Blobs and text are not copied.
  Statement& with(const auto&... values) {
    sqlite3_reset(statement_.get());
    int position = 0;
    (bind(++position, values), ...);
    return *this;
  }

  // Whether there is another row.
  bool step() {
    const int result = sqlite3_step(statement_.get());
    throw_if_failed(sqlite3_db_handle(statement_.get()), result);
    return result == SQLITE_ROW;
  }

  std::int64_t integer(int column) const { return sqlite3_column_int64(statement_.get(), column); }
  // Valid until the next step().
  Blob bytes(int column) const {
    const void* const data = sqlite3_column_blob(statement_.get(), column);
    return {static_cast<const std::byte*>(data),
            static_cast<std::size_t>(sqlite3_column_bytes(statement_.get(), column))};
  }
  std::string text(int column) const {
    const Blob value = bytes(column);
    return {reinterpret_cast<const char*>(value.data()), value.size()};
  }

 private:
  void bind(int at, std::int64_t value) { sqlite3_bind_int64(statement_.get(), at, value); }
  void bind(int at, Blob value) {
    sqlite3_bind_blob64(statement_.get(), at, value.data(), value.size(), SQLITE_STATIC);
  }
  void bind(int at, const std::string& text) {
    sqlite3_bind_text64(statement_.get(), at, text.data(), text.size(), SQLITE_STATIC, SQLITE_UTF8);
  }

  Owned<sqlite3_stmt, sqlite3_finalize> statement_;
};

class Database {
 public:
  // The file must exist.
  explicit Database(const std::string& path) {
    const int flags = SQLITE_OPEN_READWRITE | SQLITE_OPEN_NOMUTEX;
    const int result = sqlite3_open_v2(path.c_str(), std::out_ptr(database_), flags, nullptr);
    throw_if_failed(database_.get(), result);
  }

  void execute(const std::string& sql) { throw_if_failed(database_.get(), run(sql.c_str())); }
  Statement prepare(const char* sql) { return {database_.get(), sql}; }
  // The first column of the first row.
  std::int64_t integer(const char* sql) {
    Statement statement = prepare(sql);
    statement.step();
    return statement.integer(0);
  }
  std::int64_t last_row_id() const { return sqlite3_last_insert_rowid(database_.get()); }
  // Does nothing outside a transaction.
  void roll_back() noexcept { run("ROLLBACK"); }

 private:
  int run(const char* sql) { return sqlite3_exec(database_.get(), sql, nullptr, nullptr, nullptr); }

  Owned<sqlite3, sqlite3_close> database_;
};

}  // namespace penstock::state
