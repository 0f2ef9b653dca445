#pragma once

#include <map>
#include <string>
#include <vector>

#include <sys/types.h>

#include "decision/log/writer.h"

// A state folder keeps a copy of each version of a decision that its records name, in versions/. A
// file that several versions have is stored once, under hard links. A note in the log has the
// digest of each copy, and so does the setting "version HASH" for as long as the copy is kept.

namespace tael::decision {

std::string version_setting(std::string_view version);

// The copy of the version that begins so, if there is one. Throws InvalidArgument for several.
std::optional<std::string> find_version_copy(const StateFolder& folder, std::string_view version);

// Digests the names and contents of all the files in and below a folder. It reads a file that
// several folders share once.
class FolderDigester {
 public:
  // In hex.
  std::string digest(const std::string& path);

 private:
  std::map<std::pair<dev_t, ino_t>, std::string> files_;
};

// Replaces each file of a new copy by a link to an equal one in the copies beside it.
void share_unchanged_files(const std::string& draft);

// Renames a finished folder into place, durably.
void publish_folder(const std::string& draft, const std::string& destination);

// Removes the copies that no record names, and that no other setting lists as being in service.
void expire_versions(const StateFolder& folder, Writer& writer);

// The copies that say how long ids are kept today: for each decision, that of its last record, and
// those that are in service.
std::vector<std::string> current_version_paths(const StateFolder& folder);

}  // namespace tael::decision
