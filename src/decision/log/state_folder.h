#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>

#include "base/function_ref.h"
#include "decision/log/entry.h"
#include "net/descriptor.h"

namespace tael::decision {

// The newest formats that this release reads: of the log, and of the windows' events and the ids.
constexpr int kLogFormat = 1;
constexpr int kFeatureStateFormat = 1;

struct StateOptions {
  std::string path;
  std::string key_file;  // Empty for no encryption.
  std::string vfs;       // SQLite's layer over the disk. Empty for the system's.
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

  // Only one process at a time may decide. This one does for as long as it holds the result.
  net::Descriptor lock_for_deciding() const;
  bool has_a_decider() const;
  net::Descriptor open_lock_file(std::string_view name) const;

 private:
  void create() const;
  void check(Use use) const;

  StateOptions options_;
  Vault vault_;
};

// The database's file, in a state folder.
std::string database_path(const std::string& folder);

std::optional<std::string> read_setting(Database& database, std::string_view name);
void write_setting(Database& database, std::string_view name, std::string_view value);

// The last entry that retention has removed, or 0. Rows up to it may linger, blank.
int64_t expired_through(Database& database);

// The last entry that the indexes are sure to cover, or 0.
int64_t filed_through(Database& database);

// Makes a folder's entries durable.
void sync_folder(const std::string& path);

}  // namespace tael::decision
