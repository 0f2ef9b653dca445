#include "decision/log/database.h"

#include <thread>
#include <utility>

#include <sqlite3.h>

#include "base/error.h"
#include "decision/log/page_checksum.h"

namespace tael::decision {
namespace {

// SQLite's own handler sleeps for up to 100 ms at a time, which a waiting decision would feel.
int wait_while_busy(void* /*context*/, int tries) {
  constexpr int kMostTries = 40'000;  // Ten seconds or more.
  std::this_thread::sleep_for(std::chrono::microseconds(250));
  return tries < kMostTries ? 1 : 0;
}

// SQLite would bind a null pointer as NULL.
const char* data_of(std::string_view bytes) { return bytes.empty() ? "" : bytes.data(); }

}  // namespace

Rows::Rows(Rows&& other) noexcept
    : database_(other.database_), statement_(std::exchange(other.statement_, nullptr)) {}

Rows::~Rows() { sqlite3_reset(statement_); }

void Rows::bind(int64_t number) { sqlite3_bind_int64(statement_, ++bound_, number); }

void Rows::bind(std::optional<int64_t> number) {
  if (number)
    bind(*number);
  else
    sqlite3_bind_null(statement_, ++bound_);
}

void Rows::bind(std::string_view text) {
  sqlite3_bind_text64(statement_, ++bound_, data_of(text), text.size(), SQLITE_STATIC, SQLITE_UTF8);
}

void Rows::bind(Blob blob) {
  const int code = sqlite3_bind_blob64(statement_, ++bound_, data_of(blob.bytes), blob.bytes.size(),
                                       SQLITE_STATIC);
  if (code != SQLITE_OK) database_.raise(code);
}

bool Rows::next() {
  const int code = sqlite3_step(statement_);
  if (code != SQLITE_ROW && code != SQLITE_DONE) database_.raise(code);
  return code == SQLITE_ROW;
}

bool Rows::is_null(int column) const {
  return sqlite3_column_type(statement_, column) == SQLITE_NULL;
}

int64_t Rows::integer(int column) const { return sqlite3_column_int64(statement_, column); }

std::string_view Rows::bytes(int column) const {
  const auto* data = static_cast<const char*>(sqlite3_column_blob(statement_, column));
  return {data, static_cast<size_t>(sqlite3_column_bytes(statement_, column))};
}

Database::Database(const std::string& path, std::shared_ptr<Disk> disk, OnDamage on_damage)
    : path_(path), disk_(std::move(disk)), handle_(nullptr, sqlite3_close) {
  sqlite3* opened = nullptr;
  const int code =
      sqlite3_open_v2(path.c_str(), &opened, SQLITE_OPEN_READWRITE | SQLITE_OPEN_NOMUTEX,
                      disk_->vfs_name().c_str());
  handle_.reset(opened);
  if (code != SQLITE_OK) raise(code);
  if (on_damage == OnDamage::Count) {
    sqlite3_file* file = nullptr;
    sqlite3_file_control(opened, "main", SQLITE_FCNTL_FILE_POINTER, &file);
    Disk::count_damage(file, &damaged_reads_);
  }
  sqlite3_busy_handler(opened, wait_while_busy, nullptr);
  run_script("PRAGMA synchronous = FULL; PRAGMA secure_delete = ON");
}

sqlite3_stmt* Database::prepare(const char* sql) {
  if (const auto known = statements_.find(sql); known != statements_.end())
    return known->second.get();
  sqlite3_stmt* statement = nullptr;
  const int code =
      sqlite3_prepare_v3(handle_.get(), sql, -1, SQLITE_PREPARE_PERSISTENT, &statement, nullptr);
  if (code != SQLITE_OK) raise(code);
  statements_.try_emplace(sql, statement, sqlite3_finalize);
  return statement;
}

int64_t Database::changes() const { return sqlite3_changes(handle_.get()); }

void Database::run_script(const char* sql) {
  const int code = sqlite3_exec(handle_.get(), sql, nullptr, nullptr, nullptr);
  if (code != SQLITE_OK) raise(code);
}

void Database::roll_back() noexcept {
  if (sqlite3_get_autocommit(handle_.get()) == 0)
    sqlite3_exec(handle_.get(), "ROLLBACK", nullptr, nullptr, nullptr);
}

void Database::checkpoint() {
  const int code = sqlite3_wal_checkpoint_v2(handle_.get(), nullptr, SQLITE_CHECKPOINT_PASSIVE,
                                             nullptr, nullptr);
  if (code != SQLITE_OK && code != SQLITE_BUSY) raise(code);
  disk_->health().require_running();
}

bool Database::empty_write_ahead_log() {
  // It holds up writers while it waits, so it gives up at once, and the caller tries again.
  sqlite3_busy_handler(
      handle_.get(), [](void*, int tries) { return tries < 200 ? wait_while_busy(nullptr, 0) : 0; },
      nullptr);
  const int code = sqlite3_wal_checkpoint_v2(handle_.get(), nullptr, SQLITE_CHECKPOINT_TRUNCATE,
                                             nullptr, nullptr);
  sqlite3_busy_handler(handle_.get(), wait_while_busy, nullptr);
  if (code != SQLITE_OK && code != SQLITE_BUSY) raise(code);
  disk_->health().require_running();
  return code == SQLITE_OK;
}

void Database::watch_write_ahead_log(int* pages) {
  const auto note = [](void* target, sqlite3* /*database*/, const char* /*name*/, int length) {
    if (target != nullptr) *static_cast<int*>(target) = length;
    return SQLITE_OK;
  };
  sqlite3_wal_hook(handle_.get(), note, pages);
}

bool Database::has_checksums() {
  integer("PRAGMA user_version");  // So that it has read the header.
  int reserved = -1;
  sqlite3_file_control(handle_.get(), "main", SQLITE_FCNTL_RESERVE_BYTES, &reserved);
  return reserved == kChecksumBytes;
}

void Database::ask_for_checksums() {
  run_script(fmt::format("PRAGMA page_size = {}", kPageBytes).c_str());
  int reserved = kChecksumBytes;
  sqlite3_file_control(handle_.get(), "main", SQLITE_FCNTL_RESERVE_BYTES, &reserved);
  disk_->set_writes_checksums(true);
}

void Database::overwrite_with(Database& source) {
  sqlite3_backup* copy = sqlite3_backup_init(handle_.get(), "main", source.handle_.get(), "main");
  if (copy == nullptr) raise(sqlite3_errcode(handle_.get()));
  const int code = sqlite3_backup_step(copy, -1);
  sqlite3_backup_finish(copy);
  if (code != SQLITE_DONE) raise(code);
}

void Database::report_damage(std::string_view what) const {
  const std::string message =
      fmt::format("{} is damaged ({}): see 'tael log verify' and 'tael log repair'", path_, what);
  disk_->health().stop(message);
  throw DamageError(message);
}

void Database::raise(int code) const {
  const int detail = handle_ ? sqlite3_extended_errcode(handle_.get()) : code;
  const char* message = handle_ ? sqlite3_errmsg(handle_.get()) : sqlite3_errstr(code);
  if (detail == SQLITE_IOERR_DATA) report_damage("a page has the wrong checksum");
  if (code == SQLITE_CORRUPT || code == SQLITE_NOTADB || detail == SQLITE_IOERR_READ)
    report_damage(message);
  fail(ErrorCode::Unavailable, "{}: {}", path_, message);
}

}  // namespace tael::decision
