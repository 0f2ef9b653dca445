#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "decision/log/disk.h"
#include "tael/error.h"

struct sqlite3;
struct sqlite3_stmt;

// SQLite, as far as the state folder needs it. Every failure throws Unavailable, and damage stops
// the folder too.

namespace tael::decision {

class Database;

// What is thrown for damage, for the few callers that can go round it.
struct DamageError : Error {
  explicit DamageError(const std::string& message) : Error(ErrorCode::Unavailable, message) {}
};

// Binds as a BLOB, where a plain string binds as TEXT.
struct Blob {
  std::string_view bytes;
};

// The rows of a running statement. What they give lasts until the next row.
class Rows {
 public:
  Rows(Rows&& other) noexcept;
  ~Rows();

  bool next();
  bool is_null(int column) const;
  int64_t integer(int column) const;
  std::string_view bytes(int column) const;

 private:
  friend class Database;
  Rows(Database& database, sqlite3_stmt* statement) : database_(database), statement_(statement) {}

  void bind(int64_t number);
  void bind(std::optional<int64_t> number);
  void bind(std::string_view text);
  void bind(Blob blob);

  Database& database_;
  sqlite3_stmt* statement_;
  int bound_ = 0;
};

// One connection, for one thread at a time.
class Database {
 public:
  enum class OnDamage : uint8_t {
    Fail,
    Count,  // For checking and mending: a page with a wrong checksum is read as it is.
  };

  // The file must exist. An empty one is a new database.
  Database(const std::string& path, std::shared_ptr<Disk> disk,
           OnDamage on_damage = OnDamage::Fail);

  // `sql` is a literal, which is prepared once. The arguments must outlive the rows.
  template <class... Arguments>
  Rows query(const char* sql, const Arguments&... arguments) {
    Rows rows(*this, prepare(sql));
    (rows.bind(arguments), ...);
    return rows;
  }

  // Returns the number of rows that it changed.
  template <class... Arguments>
  int64_t run(const char* sql, const Arguments&... arguments) {
    query(sql, arguments...).next();
    return changes();
  }

  // The first column of the first row, unless that is null.
  template <class... Arguments>
  std::optional<int64_t> integer(const char* sql, const Arguments&... arguments) {
    Rows rows = query(sql, arguments...);
    return rows.next() && !rows.is_null(0) ? std::optional(rows.integer(0)) : std::nullopt;
  }

  void run_script(const char* sql);
  void roll_back() noexcept;

  // Copies the write-ahead log into the database as far as readers allow, and waits for nobody.
  void checkpoint();
  // Likewise, and then empties its file. False if a reader kept it from that.
  bool empty_write_ahead_log();
  // Leaves checkpoints to the caller, and keeps the log's length here after each commit, if not
  // null.
  void watch_write_ahead_log(int* pages);

  bool has_checksums();
  // Gives checksums to all pages, if the database is empty or the next statement is a VACUUM.
  void ask_for_checksums();
  // How many times this connection has read a page with a wrong checksum.
  int64_t damaged_reads() const { return damaged_reads_; }
  // Replaces all of this database with the other, in one transaction.
  void overwrite_with(Database& source);

  // Stops the folder, and throws. For damage that the caller has found in a row.
  [[noreturn]] void report_damage(std::string_view what) const;

 private:
  friend class Rows;

  sqlite3_stmt* prepare(const char* sql);
  int64_t changes() const;
  [[noreturn]] void raise(int code) const;

  std::string path_;
  std::shared_ptr<Disk> disk_;
  int64_t damaged_reads_ = 0;
  std::unique_ptr<sqlite3, int (*)(sqlite3*)> handle_;
  std::map<const char*, std::unique_ptr<sqlite3_stmt, int (*)(sqlite3_stmt*)>> statements_;
};

}  // namespace tael::decision
