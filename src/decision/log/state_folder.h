#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>

#include "base/function_ref.h"
#include "decision/log/entry.h"
#include "net/descriptor.h"

// The decision log is the record of everything that was decided, and it is kept in a state folder.
// At its heart is one table to which entries are only appended, each with a hash that covers the
// one before. The other tables are indexes over it: by id, by the keys of windows, and by customer.
// A decision is answered only after its entry is synced (journal.h); the indexes follow later
// (backlog.h), and can be checked against the log and built from it again (verification.h,
// repair.h). disk.h is the layer below SQLite that makes faults of the disk visible.

namespace tael::decision {

// The newest formats that this release reads: of the log, and of the windows' events and the ids.
constexpr int kLogFormat = 2;
constexpr int kFeatureStateFormat = 2;

struct StateOptions {
  std::string path;
  std::string key_file;  // Empty for no encryption.
  std::string vfs;       // SQLite's layer over the disk. Empty for the system's.
  Health::Warn warn;     // Hears what an operator should know. It may be empty.
  // Altered records are read as they are, for a caller whose job is to show what differs.
  bool tolerates_damage = false;
};

// The folder that `--state` names: a database, and a copy of each version that it refers to. Safe
// to share among threads.
class StateFolder {
 public:
  enum class Use : uint8_t {
    Sealed,  // It must exist. Nothing is opened or digested, so it needs no key.
    Read,    // It must exist.
    Create,
  };

  // Throws for a newer format, and for a key that is wrong, lacking or uncalled for.
  StateFolder(StateOptions options, Use use);

  const std::string& path() const { return options_.path; }
  const Vault& vault() const { return vault_; }
  std::string version_path(std::string_view version) const;
  std::unique_ptr<Database> connect() const;
  bool tolerates_damage() const { return options_.tolerates_damage; }
  const std::shared_ptr<Disk>& disk() const { return disk_; }
  Health& health() const { return disk_->health(); }

  // Brings a folder of an earlier release to this one's format, which anything that adds events or
  // decisions needs. The caller holds the lock for deciding. It can be cut off at any point.
  void upgrade() const;
  bool needs_upgrade() const;

  // Only one process at a time may decide. This one does for as long as it holds the result.
  struct DecidingLock {
    net::Descriptor file;
    net::Descriptor folder;  // Locked too, so that removing the file lets no second process in.
  };
  DecidingLock lock_for_deciding() const;
  bool has_a_decider() const;
  net::Descriptor open_lock_file(std::string_view name) const;

 private:
  void create() const;
  void check(Use use) const;
  void add_checksums() const;

  StateOptions options_;
  Vault vault_;
  std::shared_ptr<Disk> disk_;
};

// Keeps every Writer, in any process, from beginning a transaction for as long as it lives.
class ExclusiveTurn {
 public:
  explicit ExclusiveTurn(const StateFolder& folder);

 private:
  net::Descriptor lock_;
};

// The database's file, in a state folder.
std::string database_path(const std::string& folder);

// Makes an empty file into a database with all the tables, and no rows.
void create_tables(Database& database);

std::optional<int64_t> read_number_setting(Database& database, std::string_view name);
std::optional<std::string> read_setting(Database& database, std::string_view name);
// Those whose names begin so, by the rest of their names.
std::map<std::string, std::string> read_settings_below(Database& database, std::string_view prefix);
void write_setting(Database& database, std::string_view name, std::string_view value);

// The last entry that retention has removed, or 0. Rows up to it may linger, blank.
int64_t expired_through(Database& database);

// The last entry that the indexes are sure to cover, or 0.
int64_t filed_through(Database& database);

// The last entry, or 0.
int64_t last_sequence(Database& database);

// Makes a folder's entries durable.
void sync_folder(const std::string& path);

}  // namespace tael::decision
