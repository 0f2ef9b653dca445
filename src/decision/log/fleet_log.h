#pragma once

#include <memory>
#include <string>
#include <vector>

#include "connectors/postgres.h"
#include "decision/log/record_source.h"

// A fleet's log is a PostgreSQL database to which each replica ships its own. The replicas' logs
// stay apart there, each with its chain, its copies of versions and its lists' edits. So all that
// reads a state folder can read the database in its place, and a replica's volume is no longer
// needed once it has been shipped. docs/guides/fleet-log.md has the tables.

namespace tael::decision {

// One replica's log, as far as the database has it.
struct ShippedLog {
  std::string id;
  int64_t start = 0;       // The entries up to this one have expired, or are another log's.
  std::string start_hash;  // Both hashes are bytes.
  int64_t through = 0;
  std::string head;
};

// One connection to it. One thread at a time.
class FleetLog {
 public:
  // The columns of a ShippedLog, and of an Entry.
  static constexpr const char* kLogColumns = "log, start, start_hash, through, head";
  static const std::string kEntryColumns;

  // With a vault, it makes the tables if there are none. Throws NotFound if it finds none, and
  // Unsupported if they are of a newer format.
  explicit FleetLog(const std::string& url, const Vault* creates_for = nullptr);

  // Without its password.
  const std::string& address() const { return address_; }
  PostgresConnection& database() const { return *database_; }

  // Throws InvalidArgument unless the records are encrypted with this key, or with none if it has
  // none.
  void require_key(const Vault& vault) const;

  std::vector<ShippedLog> logs() const;
  // Locks the log's row until the transaction ends. Empty if there is none.
  std::optional<ShippedLog> lock(const std::string& log) const;
  std::optional<std::string> setting(const std::string& log, std::string_view name) const;

  // Reads the columns of kEntryColumns, which must come first.
  static Entry entry_in(const PostgresRows& rows, int row);

  // Writes a version's copy into a new folder. Throws InvalidModel for a name that leads out of it.
  void write_copy(const std::string& version, const std::string& folder) const;

 private:
  std::string address_;
  std::unique_ptr<PostgresConnection> database_;
  std::string key_;
};

// A source for each of the fleet's logs, as they are now. They share one connection, so one thread
// at a time may use any of them.
std::vector<std::unique_ptr<RecordSource>> make_fleet_sources(const std::string& url,
                                                              const Vault& vault);

// The same in two replicas' entries of one answer or one event, and in no others. `json` is the
// entry's body, opened. Empty for an entry that nothing can repeat.
std::string repeat_key_of(const Vault& vault, const Entry& entry, std::string_view json);

// A folder for temporary files that only this user can read. It goes with its owner.
class ScratchFolder {
 public:
  ScratchFolder();
  ~ScratchFolder();
  ScratchFolder(const ScratchFolder&) = delete;
  ScratchFolder& operator=(const ScratchFolder&) = delete;

  const std::string& path() const { return path_; }

 private:
  std::string path_;
};

}  // namespace tael::decision
