#include "serving/repository/model_source.h"

#include <algorithm>
#include <charconv>
#include <filesystem>
#include <optional>

#include <sys/stat.h>

#include "base/error.h"
#include "base/file.h"
#include "base/hash.h"
#include "loader/mlflow.h"

namespace tael::serving {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kModelExtensions[] = {".tael", ".onnx", ".ubj", ".model", ".lgb",
                                                 ".xgb",  ".bst",  ".cbm", ".pmml",  ".tl"};
constexpr std::string_view kTextExtensions[] = {".json", ".txt", ".yaml", ".yml", ".xml"};
constexpr int kDeepestWatched = 4;

bool is_folder(const std::string& path) {
  std::error_code ignored;
  return fs::is_directory(path, ignored);
}

bool exists(const std::string& path) {
  std::error_code ignored;
  return fs::exists(path, ignored);
}

std::optional<int64_t> version_number(const std::string& name) {
  int64_t number = 0;
  const char* end = name.data() + name.size();
  const auto parsed = std::from_chars(name.data(), end, number);
  if (parsed.ec != std::errc() || parsed.ptr != end || number < 1 || name[0] == '0')
    return std::nullopt;
  return number;
}

std::vector<int64_t> versions_in(const std::string& folder) {
  std::vector<int64_t> versions;
  for (const std::string& name : list_folder(folder)) {
    const std::optional<int64_t> version = version_number(name);
    if (version && is_folder(fmt::format("{}/{}", folder, name))) versions.push_back(*version);
  }
  std::ranges::sort(versions);
  return versions;
}

bool is_model_folder(const std::string& path) {
  return exists(path + "/config.pbtxt") || !versions_in(path).empty();
}

bool holds_model_file(const std::string& folder) {
  return std::ranges::any_of(list_folder(folder), [](const fs::path& name) {
    const std::string extension = name.extension();
    return std::ranges::count(kModelExtensions, extension) > 0 ||
           std::ranges::count(kTextExtensions, extension) > 0 || extension == ".plan" ||
           name == kMlflowFile;
  });
}

// A repository may hold a model with a name like 2024, which is no version of it, and a stray
// folder or config.pbtxt must not hide its models.
bool is_one_model(const std::string& path) {
  bool has_version = false;
  bool holds_model = false;
  bool holds_config = false;
  for (const std::string& name : list_folder(path)) {
    const std::string entry = fmt::format("{}/{}", path, name);
    if (!is_folder(entry) || name == "lost+found") continue;
    holds_config |= exists(entry + "/config.pbtxt");
    if (is_model_folder(entry))
      holds_model = true;
    else if (version_number(name) && holds_model_file(entry))
      has_version = true;
  }
  if (exists(path + "/config.pbtxt")) return has_version || !holds_model;
  return has_version && !holds_config;
}

uint64_t fingerprint_of(const std::string& path, uint64_t seed, int depth) {
  struct stat status{};
  if (stat(path.c_str(), &status) != 0) return seed;
  if (!S_ISDIR(status.st_mode)) {
    return checksum(fmt::format("{} {} {} {}.{}", path, status.st_ino, status.st_size,
                                status.st_ctim.tv_sec, status.st_ctim.tv_nsec),
                    seed);
  }
  seed = checksum(path, seed);
  if (depth == kDeepestWatched) return seed;
  for (const std::string& name : list_folder(path))
    seed = fingerprint_of(fmt::format("{}/{}", path, name), seed, depth + 1);
  return seed;
}

void add(ModelSource source, std::map<std::string, ModelSource>& models) {
  const auto [entry, is_new] = models.try_emplace(source.name, source);
  if (!is_new && entry->second.path != source.path) entry->second.rival = source.path;
}

void add_entries_of(const std::string& folder, std::map<std::string, ModelSource>& models) {
  for (const std::string& name : list_folder(folder)) {
    const fs::path path = fs::path(folder) / name;
    if (is_folder(path)) {
      if (find_mlflow_file(path))
        add({name, path}, models);
      else if (name != "lost+found" && is_model_folder(path))
        add({name, path, true}, models);
    } else if (std::ranges::count(kModelExtensions, path.extension().string()) > 0) {
      add({path.stem(), path}, models);
    } else if (std::ranges::count(kTextExtensions, path.extension().string()) > 0) {
      add({path.stem(), path, false, true}, models);
    }
  }
}

}  // namespace

std::vector<std::string> list_folder(const std::string& path) {
  std::vector<std::string> names;
  std::error_code error;
  for (fs::directory_iterator entry(path, error), end; !error && entry != end;
       entry.increment(error)) {
    std::string name = entry->path().filename();
    if (!name.starts_with('.')) names.push_back(std::move(name));
  }
  if (error) fail(ErrorCode::Io, "cannot list {}: {}", path, error.message());
  std::ranges::sort(names);
  return names;
}

std::vector<int64_t> ModelSource::versions() const {
  return is_folder ? versions_in(path) : std::vector<int64_t>{1};
}

std::string ModelSource::folder_of(int64_t version) const {
  if (is_folder) return fmt::format("{}/{}", path, version);
  const fs::path parent = fs::path(path).parent_path();
  return parent.empty() ? "." : parent;
}

uint64_t ModelSource::fingerprint() const { return fingerprint_of(path, checksum(rival), 0); }

std::map<std::string, ModelSource> find_models(const std::vector<std::string>& paths) {
  std::map<std::string, ModelSource> models;
  for (const std::string& path : paths) {
    if (path.find("://") != std::string::npos && !exists(path))
      fail(ErrorCode::Unsupported, "{}: a repository must be a local folder; copy or mount it",
           path);
    struct stat status{};
    if (stat(path.c_str(), &status) != 0) fail_from_errno("open", path);
    if (!S_ISDIR(status.st_mode)) {
      add({fs::path(path).stem(), path}, models);
    } else if (find_mlflow_file(path) || is_one_model(path)) {
      const fs::path whole = (fs::absolute(path) / "").lexically_normal();
      add({whole.parent_path().filename(), path, !find_mlflow_file(path)}, models);
    } else {
      add_entries_of(path, models);
    }
  }
  return models;
}

}  // namespace tael::serving
