#include "decision/log/version_copies.h"

#include <filesystem>
#include <set>

#include <fcntl.h>
#include <sys/stat.h>

#include "base/error.h"
#include "base/file.h"
#include "base/hex.h"

namespace tael::decision {
namespace {

namespace fs = std::filesystem;

std::vector<fs::path> files_below(const fs::path& folder) {
  std::vector<fs::path> files;
  std::error_code absent;
  for (const auto& entry : fs::recursive_directory_iterator(folder, absent)) {
    if (entry.is_regular_file()) files.push_back(entry.path().lexically_relative(folder));
  }
  return files;
}

// The hashes of the finished copies in a versions/ folder.
std::vector<std::string> versions_in(const fs::path& folder) {
  std::vector<std::string> versions;
  std::error_code absent;
  for (const auto& entry : fs::directory_iterator(folder, absent)) {
    if (from_hex(entry.path().filename().string())) versions.push_back(entry.path().filename());
  }
  return versions;
}

bool is_in_service(Database& database, std::string_view version) {
  return database
      .integer(
          "SELECT 1 FROM settings WHERE (name GLOB 'deployment *' OR name GLOB 'in service *') "
          "AND instr(value, ?)",
          version)
      .has_value();
}

}  // namespace

std::string version_setting(std::string_view version) { return fmt::format("version {}", version); }

std::optional<std::string> find_version_copy(const StateFolder& folder, std::string_view version) {
  std::vector<std::string> found = versions_in(fs::path(folder.path()) / "versions");
  std::erase_if(found, [&](const std::string& hash) { return !hash.starts_with(version); });
  if (found.size() > 1)
    fail(ErrorCode::InvalidArgument, "several versions begin with '{}': give more digits", version);
  return found.empty() ? std::nullopt : std::optional(folder.version_path(found[0]));
}

std::string FolderDigester::digest(const std::string& path) {
  std::set<std::string> lines;
  for (const fs::path& name : files_below(path)) {
    const std::string file = path / name;
    struct stat status{};
    if (stat(file.c_str(), &status) != 0) fail_from_errno("read", file);
    std::string& digest = files_[{status.st_dev, status.st_ino}];
    if (digest.empty()) digest = to_hex(sha256(map_file(file).text()).view());
    lines.insert(fmt::format("{}  {}\n", digest, name.string()));
  }
  std::string listing;
  for (const std::string& line : lines) listing += line;
  return to_hex(sha256(listing).view());
}

void share_unchanged_files(const std::string& draft) {
  const fs::path folder = fs::path(draft).parent_path();
  const std::vector<std::string> others = versions_in(folder);
  for (const fs::path& name : files_below(draft)) {
    const std::string file = draft / name;
    const Buffer bytes = map_file(file);
    std::set<ino_t> compared;
    for (const std::string& version : others) {
      const std::string other = folder / version / name;
      struct stat status{};
      if (other == file || stat(other.c_str(), &status) != 0 ||
          std::cmp_not_equal(status.st_size, bytes.size()) ||
          !compared.insert(status.st_ino).second || map_file(other).text() != bytes.text())
        continue;
      // Where the file system has no links, or this file has the most that it allows, the copy
      // stays.
      const std::string linked = file + ".link";
      if (link(other.c_str(), linked.c_str()) != 0) continue;
      fs::rename(linked, file);
      break;
    }
  }
}

void publish_folder(const std::string& draft, const std::string& destination) {
  for (const auto& entry : fs::recursive_directory_iterator(draft)) {
    const net::Descriptor file(open(entry.path().c_str(), O_RDONLY | O_CLOEXEC));
    if (!file || fsync(file.number()) != 0) fail_from_errno("sync", entry.path().string());
  }
  sync_folder(draft);
  if (rename(draft.c_str(), destination.c_str()) != 0) fail_from_errno("make", destination);
  sync_folder(fs::absolute(destination).parent_path());
}

void expire_versions(const StateFolder& folder, Writer& writer) {
  Database& database = writer.database();
  const fs::path root = fs::path(folder.path()) / "versions";
  std::set<std::string, std::less<>> unused;
  for (const std::string& version : versions_in(root)) {
    if (!is_in_service(database, version)) unused.insert(version);
  }
  // In steps, so that no long reading keeps the write-ahead log from starting again.
  int64_t searched = expired_through(database);
  const auto search_on = [&] {
    constexpr int64_t kEntriesInStep = 10'000;
    for (const int64_t last = last_sequence(database); searched < last && !unused.empty();) {
      const int64_t from = std::exchange(searched, std::min(searched + kEntriesInStep, last));
      for (Rows rows = database.query("SELECT DISTINCT version FROM log WHERE seq > ? AND seq <= ?",
                                      from, searched);
           rows.next();)
        unused.erase(std::string(rows.bytes(0)));
    }
  };
  search_on();
  if (unused.empty()) return;
  writer.transact([&](LogTransaction& transaction) {
    search_on();
    for (const std::string& version : unused) {
      if (!is_in_service(database, version) &&
          database.run("DELETE FROM settings WHERE name = ?", version_setting(version)) > 0)
        transaction.append_note(
            fmt::format(R"({{"note":"version_expiry","version":"{}"}})", version));
    }
  });
  // A version is listed as in service before its copy is looked for, and that takes a turn to
  // write. So one that is not listed during this turn is not about to be used.
  const fs::path bin = root / "expired";
  writer.transact([&](LogTransaction& /*transaction*/) {
    fs::remove_all(bin);
    fs::create_directory(bin);
    for (const std::string& version : unused) {
      std::error_code gone_already;
      if (!is_in_service(database, version) && !read_setting(database, version_setting(version)))
        fs::rename(root / version, bin / version, gone_already);
    }
    fs::remove_all(bin);
  });
}

std::vector<std::string> current_version_paths(const StateFolder& folder) {
  const std::unique_ptr<Database> database = folder.connect();
  std::set<std::string> latest;
  for (Rows rows = database->query(
           "SELECT version, max(seq) FROM log WHERE seq > ? AND kind = 0 GROUP BY decision",
           expired_through(*database));
       rows.next();)
    latest.emplace(rows.bytes(0));
  std::vector<std::string> paths;
  for (const std::string& version : versions_in(fs::path(folder.path()) / "versions")) {
    if (latest.contains(version) || is_in_service(*database, version))
      paths.push_back(folder.version_path(version));
  }
  return paths;
}

}  // namespace tael::decision
