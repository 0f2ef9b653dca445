#include "decision/log/backup.h"

#include <filesystem>
#include <map>

#include <sys/stat.h>

#include "base/error.h"
#include "base/file.h"
#include "base/hex.h"
#include "decision/log/version_copies.h"

namespace tael::decision {
namespace {

namespace fs = std::filesystem;

// Files that the versions share stay shared, where the destination allows that.
void copy_versions(const fs::path& from, const fs::path& to) {
  std::map<ino_t, fs::path> copies;
  std::error_code absent;
  for (const auto& version : fs::directory_iterator(from, absent)) {
    if (!from_hex(version.path().filename().string())) continue;
    for (const auto& file : fs::recursive_directory_iterator(version)) {
      if (!file.is_regular_file()) continue;
      struct stat status{};
      if (stat(file.path().c_str(), &status) != 0) fail_from_errno("read", file.path().string());
      const fs::path copy = to / file.path().lexically_relative(from);
      fs::create_directories(copy.parent_path());
      const auto [first, is_new] = copies.try_emplace(status.st_ino, copy);
      if (is_new || link(first->second.c_str(), copy.c_str()) != 0) fs::copy_file(file, copy);
    }
  }
}

}  // namespace

void copy_state(const StateFolder& folder, const std::string& destination) {
  const fs::path target = (fs::absolute(destination) / "").lexically_normal().parent_path();
  if (fs::exists(target) && !(fs::is_directory(target) && fs::is_empty(target)))
    fail(ErrorCode::InvalidArgument, "{} is not empty: name a new folder", destination);
  fs::create_directories(target.parent_path());
  std::string draft = target.string() + ".partial-XXXXXX";
  if (mkdtemp(draft.data()) == nullptr) fail_from_errno("make", destination);
  try {
    const std::string file = database_path(draft);
    mknod(file.c_str(), S_IFREG | 0600, 0);
    Database(database_path(folder.path()), folder.disk()).run("VACUUM INTO ?", file);
    Database(file, folder.disk()).run_script("PRAGMA journal_mode = WAL");
    // After the database, so that every version that it names is there.
    copy_versions(fs::path(folder.path()) / "versions", fs::path(draft) / "versions");
    publish_folder(draft, target);
  } catch (...) {
    std::error_code ignored;
    fs::remove_all(draft, ignored);
    throw;
  }
}

}  // namespace tael::decision
