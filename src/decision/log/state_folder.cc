#include "decision/log/state_folder.h"

#include <filesystem>
#include <thread>

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/error.h"
#include "base/file.h"
#include "base/hex.h"

namespace tael::decision {
namespace {

namespace fs = std::filesystem;

constexpr int64_t kApplicationId = 0x7461656c;  // "tael".

constexpr const char* kSchema = R"(
CREATE TABLE settings (name TEXT PRIMARY KEY, value BLOB) WITHOUT ROWID;
CREATE TABLE log (
  seq INTEGER PRIMARY KEY, kind INTEGER, erased INTEGER, recorded INTEGER, time INTEGER,
  decision TEXT, version TEXT, tenant TEXT, id_key INTEGER, answer_size INTEGER,
  customer BLOB, request BLOB, salt BLOB, digest BLOB, hash BLOB,
  has_scores INTEGER, events BLOB, body BLOB);
CREATE TABLE ids (id_key INTEGER, seq INTEGER, PRIMARY KEY (id_key, seq)) WITHOUT ROWID;
CREATE TABLE last_scores (
  customer BLOB, scope TEXT, seq INTEGER, PRIMARY KEY (customer, scope)) WITHOUT ROWID;
CREATE TABLE series (
  decision TEXT, series INTEGER, since INTEGER, paused_at INTEGER,
  PRIMARY KEY (decision, series)) WITHOUT ROWID;
CREATE TABLE events (
  key BLOB, time INTEGER, id INTEGER, expires INTEGER, customer INTEGER, value BLOB,
  PRIMARY KEY (key, time, id)) WITHOUT ROWID;
CREATE TABLE event_ids (
  key BLOB PRIMARY KEY, time INTEGER, expires INTEGER, customer INTEGER, request BLOB) WITHOUT ROWID;
)";

}  // namespace

std::string database_path(const std::string& folder) { return fs::path(folder) / "state.db"; }

StateFolder::StateFolder(StateOptions options, Use use)
    : options_(std::move(options)), vault_(options_.key_file) {
  std::error_code unreadable;
  if (use == Use::Create)
    create();
  else if (!fs::exists(database_path(path()), unreadable))
    fail(ErrorCode::NotFound, "{} is not a state folder: it has no state.db", path());
  check(use);
}

void StateFolder::create() const {
  const fs::path whole = (fs::absolute(path()) / "").parent_path();
  std::error_code left_to_mkdir;
  fs::create_directories(whole.parent_path(), left_to_mkdir);
  if (mkdir(whole.c_str(), 0700) == 0)
    sync_folder(whole.parent_path());
  else if (errno != EEXIST)
    fail_from_errno("make the state folder", path());

  const net::Descriptor turn = open_lock_file("turn");
  flock(turn.number(), LOCK_EX);
  // SQLite would let everyone read it, and gives its other files the same mode.
  mknod(database_path(path()).c_str(), S_IFREG | 0600, 0);
  Database database(database_path(path()), true, options_.vfs);
  if (database.integer("SELECT count(*) FROM sqlite_master") != 0) return;
  database.run_script("PRAGMA journal_mode = WAL");
  database.run_script("BEGIN IMMEDIATE");
  database.run_script(kSchema);
  database.run_script(fmt::format("PRAGMA application_id = {}; PRAGMA user_version = {}",
                                  kApplicationId, kLogFormat)
                          .c_str());
  write_setting(database, "feature_state_format", std::to_string(kFeatureStateFormat));
  write_setting(database, "key", vault_.fingerprint());
  database.run_script("COMMIT");
  sync_folder(path());
}

void StateFolder::check(Use use) const {
  const std::unique_ptr<Database> database = connect();
  check_model(database->integer("PRAGMA application_id") == kApplicationId, "{} is not Tael's",
              database_path(path()));
  const auto check_format = [&](std::string_view what, int64_t format, int newest) {
    if (format <= newest) return;
    fail(ErrorCode::Unsupported,
         "{}: its {} has format {}, and this Tael reads up to {}: upgrade Tael", path(), what,
         format, newest);
  };
  check_format("log", *database->integer("PRAGMA user_version"), kLogFormat);
  check_format("feature state",
               std::atoll(read_setting(*database, "feature_state_format").value_or("").c_str()),
               kFeatureStateFormat);

  const std::string fingerprint = read_setting(*database, "key").value_or("");
  if (fingerprint == vault_.fingerprint() || (use == Use::Sealed && !vault_.has_key())) return;
  fail(ErrorCode::InvalidArgument, "{} {}", path(),
       fingerprint.empty()
           ? "was begun without encryption: leave out --key-file, or use a new folder"
       : vault_.has_key() ? "is encrypted with another key"
                          : "is encrypted: give its key with --key-file");
}

std::string StateFolder::version_path(std::string_view version) const {
  check_model(!version.empty() && from_hex(version).has_value(), "'{}' is not a version", version);
  return fs::path(path()) / "versions" / version;
}

std::unique_ptr<Database> StateFolder::connect() const {
  return std::make_unique<Database>(database_path(path()), false, options_.vfs);
}

net::Descriptor StateFolder::open_lock_file(std::string_view name) const {
  const std::string file = fmt::format("{}/{}.lock", path(), name);
  net::Descriptor descriptor(open(file.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0600));
  if (!descriptor) fail_from_errno("open", file);
  return descriptor;
}

net::Descriptor StateFolder::lock_for_deciding() const {
  net::Descriptor lock = open_lock_file("deciding");
  // The holder may be a short command, or a server that is just stopping.
  const TimePoint give_up = Clock::now() + std::chrono::seconds(5);
  while (flock(lock.number(), LOCK_EX | LOCK_NB) != 0) {
    if (Clock::now() > give_up) {
      fail(ErrorCode::Unavailable,
           "another process is deciding with the state folder {}: send it the request, or give "
           "this one another with --state",
           path());
    }
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  }
  return lock;
}

bool StateFolder::has_a_decider() const {
  return flock(open_lock_file("deciding").number(), LOCK_SH | LOCK_NB) != 0;
}

std::optional<std::string> read_setting(Database& database, std::string_view name) {
  Rows rows = database.query("SELECT value FROM settings WHERE name = ?", name);
  return rows.next() ? std::optional(std::string(rows.bytes(0))) : std::nullopt;
}

void write_setting(Database& database, std::string_view name, std::string_view value) {
  database.run("INSERT OR REPLACE INTO settings VALUES (?, ?)", name, value);
}

int64_t expired_through(Database& database) {
  return database.integer("SELECT value FROM settings WHERE name = 'expired_through'").value_or(0);
}

int64_t filed_through(Database& database) {
  return database.integer("SELECT value FROM settings WHERE name = 'filed_through'").value_or(0);
}

void sync_folder(const std::string& path) {
  const net::Descriptor folder(open(path.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  if (!folder || fsync(folder.number()) != 0) fail_from_errno("sync", path);
}

}  // namespace tael::decision
