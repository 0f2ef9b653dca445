#include "decision/log/state_folder.h"

#include <algorithm>
#include <filesystem>
#include <thread>

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#include "base/clock.h"
#include "base/error.h"
#include "base/file.h"
#include "base/hex.h"
#include "base/settings.h"
#include "base/status.h"
#include "base/strings.h"
#include "connectors/postgres.h"
#include "decision/features/wall_clock.h"
#include "decision/log/series.h"
#include "decision/log/stored_timelines.h"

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

// What format 2 added: the decisions that were answered while a shared store was away.
constexpr const char* kUnsharedTable =
    "CREATE TABLE IF NOT EXISTS unshared (seq INTEGER PRIMARY KEY)";

// SQLite's write-ahead log needs memory that all its users share, and locks that they all honour.
void require_local_disk(const std::string& path) {
  constexpr int64_t kLustre = 0x0bd00bd0;
  constexpr int64_t kNetworkTypes[] = {NFS_SUPER_MAGIC,  SMB_SUPER_MAGIC,  CIFS_SUPER_MAGIC,
                                       SMB2_SUPER_MAGIC, CEPH_SUPER_MAGIC, AFS_SUPER_MAGIC,
                                       AFS_FS_MAGIC,     kLustre};
  struct statfs disk{};
  if (statfs(path.c_str(), &disk) != 0) fail_from_errno("examine", path);
  if (std::ranges::count(kNetworkTypes, disk.f_type) == 0) return;
  fail(ErrorCode::Unsupported,
       "the state folder {} is on a network file system, where records can be lost: put it on a "
       "local disk or a block volume",
       path);
}

bool has_older_features(Database& database) {
  return read_number_setting(database, "feature_state_format") < kFeatureStateFormat;
}

// The rows of format 1 stay as they are. Each series that is in use is marked to be built again
// before it answers, which gives keys their present spelling and busy ones their timelines.
void upgrade_features(Database& database) {
  if (!has_older_features(database)) return;
  database.run_script("BEGIN IMMEDIATE");
  create_timeline_tables(database);
  database.run("UPDATE series SET paused_at = ? WHERE paused_at IS NULL", kDistrusted);
  if (const std::optional<std::string> until = read_setting(database, "lacks_events_until"))
    write_setting(database, "respelt_until", *until);
  write_setting(database, "feature_state_format", std::to_string(kFeatureStateFormat));
  database.run_script("COMMIT");
}

}  // namespace

std::string database_path(const std::string& folder) { return fs::path(folder) / "state.db"; }

StateFolder::StateFolder(StateOptions options, Use use)
    : options_(std::move(options)),
      vault_(options_.key_file),
      disk_(std::make_shared<Disk>(options_.path, options_.vfs, options_.warn)) {
  // The URL may hold a password, so the message does not quote it.
  if (is_postgres_url(path()))
    fail(ErrorCode::InvalidArgument, "this needs a state folder, and not a fleet's database");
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

  require_local_disk(path());

  const ExclusiveTurn turn(*this);
  // SQLite would let everyone read it, and gives its other files the same mode.
  mknod(database_path(path()).c_str(), S_IFREG | 0600, 0);
  if (fs::file_size(database_path(path())) > 0 &&
      connect()->integer("SELECT count(*) FROM sqlite_master") != 0)
    return;
  Database database(database_path(path()), disk_);
  database.ask_for_checksums();
  // The first makes the room for checksums in a file whose creation was cut off.
  database.run_script("VACUUM; PRAGMA journal_mode = WAL");
  database.run_script("BEGIN IMMEDIATE");
  create_tables(database);
  write_setting(database, "trusted_time", std::to_string(wall_time()));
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

  if (use == Use::Sealed && !vault_.has_key()) return;
  vault_.require_key_of(read_setting(*database, "key").value_or(""), path(), "folder");
}

bool StateFolder::needs_upgrade() const {
  const std::unique_ptr<Database> database = connect();
  return database->integer("PRAGMA user_version") < kLogFormat || has_older_features(*database);
}

void StateFolder::upgrade() const {
  const ExclusiveTurn turn(*this);
  if (connect()->integer("PRAGMA user_version") < kLogFormat) {
    const std::unique_ptr<Database> database = connect();
    database->run_script("BEGIN IMMEDIATE");
    database->run_script(kUnsharedTable);
    const std::optional<int64_t> last =
        database->integer("SELECT recorded FROM log ORDER BY seq DESC LIMIT 1");
    write_setting(*database, "trusted_time", std::to_string(last.value_or(wall_time())));
    // Format 1 kept events that needed no decision in the windows alone, so the log lacks those.
    if (database->integer("SELECT 1 FROM event_ids"))
      write_setting(*database, "lacks_events_until", std::to_string(wall_time()));
    database->run_script(fmt::format("PRAGMA user_version = {}; COMMIT", kLogFormat).c_str());
  }
  upgrade_features(*connect());
  if (!connect()->has_checksums()) add_checksums();
}

// Every page is written again, first to a temporary file and then to the write-ahead log.
void StateFolder::add_checksums() const {
  const auto size = static_cast<int64_t>(fs::file_size(database_path(path())));
  if (std::cmp_less(fs::space(path()).available, 3 * size)) {
    return health().warn(fmt::format("the pages of {} get no checksums until its disk has {} free",
                                     database_path(path()), format_bytes(3 * size)));
  }
  const std::unique_ptr<Database> database = connect();
  // Damage that is there already must not be given a checksum.
  if (Rows check = database->query("PRAGMA integrity_check(1)");
      !check.next() || check.bytes(0) != "ok")
    database->report_damage("it fails SQLite's integrity check");
  health().warn(fmt::format("upgrading the state folder {}, of {}, to log format {}", path(),
                            format_bytes(size), kLogFormat));
  database->ask_for_checksums();
  if (const Status status = attempt([&] { database->run_script("VACUUM"); }); !status.ok()) {
    disk_->set_writes_checksums(false);
    throw Error(ErrorCode::Unavailable, status.message);
  }
  database->empty_write_ahead_log();
}

std::string StateFolder::version_path(std::string_view version) const {
  check_model(!version.empty() && from_hex(version).has_value(), "'{}' is not a version", version);
  return fs::path(path()) / "versions" / version;
}

std::unique_ptr<Database> StateFolder::connect() const {
  return std::make_unique<Database>(
      database_path(path()), disk_,
      tolerates_damage() ? Database::OnDamage::Count : Database::OnDamage::Fail);
}

net::Descriptor StateFolder::open_lock_file(std::string_view name) const {
  const std::string file = fmt::format("{}/{}.lock", path(), name);
  net::Descriptor descriptor(open(file.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0600));
  if (!descriptor) fail_from_errno("open", file);
  return descriptor;
}

StateFolder::DecidingLock StateFolder::lock_for_deciding() const {
  DecidingLock lock{open_lock_file("deciding"),
                    net::Descriptor(open(path().c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC))};
  if (!lock.folder) fail_from_errno("open", path());
  // The holder may be a short command, or a server that is just stopping.
  const TimePoint give_up = Clock::now() + std::chrono::seconds(5);
  while (flock(lock.folder.number(), LOCK_EX | LOCK_NB) != 0 ||
         flock(lock.file.number(), LOCK_EX | LOCK_NB) != 0) {
    if (Clock::now() > give_up) {
      fail(ErrorCode::Unavailable,
           "another process is deciding with the state folder {}: send it the request, or give "
           "this one another with {}",
           path(), setting_name("--state"));
    }
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  }
  return lock;
}

bool StateFolder::has_a_decider() const {
  return flock(open_lock_file("deciding").number(), LOCK_SH | LOCK_NB) != 0;
}

ExclusiveTurn::ExclusiveTurn(const StateFolder& folder) : lock_(folder.open_lock_file("turn")) {
  while (flock(lock_.number(), LOCK_EX) != 0) {
    if (errno != EINTR) fail_from_errno("lock", folder.path());
  }
}

void create_tables(Database& database) {
  database.run_script(kSchema);
  create_timeline_tables(database);
  database.run_script(kUnsharedTable);
  database.run_script(fmt::format("PRAGMA application_id = {}; PRAGMA user_version = {}",
                                  kApplicationId, kLogFormat)
                          .c_str());
}

std::optional<int64_t> read_number_setting(Database& database, std::string_view name) {
  return database.integer("SELECT value FROM settings WHERE name = ?", name);
}

std::optional<std::string> read_setting(Database& database, std::string_view name) {
  Rows rows = database.query("SELECT value FROM settings WHERE name = ?", name);
  return rows.next() ? std::optional(std::string(rows.bytes(0))) : std::nullopt;
}

std::map<std::string, std::string> read_settings_below(Database& database,
                                                       std::string_view prefix) {
  std::map<std::string, std::string> settings;
  for (Rows rows =
           database.query("SELECT name, value FROM settings WHERE name >= ? ORDER BY name", prefix);
       rows.next() && rows.bytes(0).starts_with(prefix);)
    settings.emplace(rows.bytes(0).substr(prefix.size()), rows.bytes(1));
  return settings;
}

void write_setting(Database& database, std::string_view name, std::string_view value) {
  database.run("INSERT OR REPLACE INTO settings VALUES (?, ?)", name, value);
}

int64_t expired_through(Database& database) {
  return read_number_setting(database, "expired_through").value_or(0);
}

int64_t filed_through(Database& database) {
  return read_number_setting(database, "filed_through").value_or(0);
}

int64_t last_sequence(Database& database) {
  return database.integer("SELECT max(seq) FROM log").value_or(0);
}

void sync_folder(const std::string& path) {
  const net::Descriptor folder(open(path.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  if (!folder || fsync(folder.number()) != 0) fail_from_errno("sync", path);
}

}  // namespace tael::decision
