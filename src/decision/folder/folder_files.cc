#include "decision/folder/folder_files.h"

#include <algorithm>
#include <cerrno>
#include <csignal>
#include <filesystem>

#include <fcntl.h>
#include <unistd.h>

#include "base/error.h"
#include "base/file.h"
#include "base/hex.h"
#include "base/utf8.h"
#include "decision/crypto/digest.h"
#include "loader/mlflow.h"
#include "table/encoding.h"

namespace tael::decision {
namespace {

namespace fs = std::filesystem;

std::string normal_name(std::string_view name) {
  const fs::path normal = fs::path(name).lexically_normal();
  check_model(!normal.empty() && normal.is_relative() && *normal.begin() != "..",
              "'{}' is outside the decision's folder, which must hold all that it reads", name);
  return normal;
}

std::string digest_of(const Buffer& bytes) { return to_hex(sha256(bytes.text()).view()); }

// The kernel grants a lease for reading only on a file that no process has open for writing. Where
// it grants none at all, as on another user's file, nothing is known.
bool is_being_written(const std::string& path) {
  const int descriptor = open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (descriptor < 0) return false;
  // A writer that comes meanwhile raises a signal, and this one is ignored unless it is handled.
  const bool is_refused = fcntl(descriptor, F_SETSIG, SIGURG) == 0 &&
                          fcntl(descriptor, F_SETLEASE, F_RDLCK) != 0 && errno == EAGAIN;
  close(descriptor);
  return is_refused;
}

std::string as_utf8(std::string_view text, const std::string& path) {
  std::string utf8;
  if (text.starts_with("\xff\xfe") || text.starts_with("\xfe\xff")) {
    check_model(Transcoder("UTF-16").append(text, utf8) == text.size(),
                "{}: the UTF-16 text is damaged", path);
    text = utf8;
  }
  while (text.starts_with("\xef\xbb\xbf")) text.remove_prefix(3);
  const std::string_view valid = text.substr(0, valid_utf8_length(text));
  check_model(valid.size() == text.size(), "{}:{}: the text is not UTF-8; save it so", path,
              std::ranges::count(valid, '\n') + 1);
  return std::string(text);
}

}  // namespace

std::string FolderFiles::path(std::string_view name) const {
  return fs::path(root_) / normal_name(name);
}

const Buffer& FolderFiles::read(const std::string& name) {
  const std::string normal = normal_name(name);
  if (!files_.contains(normal)) {
    const Buffer bytes = read_file(path(name));
    files_[normal] = {bytes, digest_of(bytes)};
  }
  return files_[normal].bytes;
}

std::string FolderFiles::read_text(const std::string& name) {
  return as_utf8(read(name).text(), path(name));
}

void FolderFiles::adopt(const std::string& name, const Buffer& bytes) {
  files_[normal_name(name)] = {.bytes = bytes, .digest = digest_of(bytes), .is_adopted = true};
}

std::optional<std::string> FolderFiles::note_personal(const std::string& name, bool is_copy,
                                                      const std::string& original) {
  const std::string normal = normal_name(name);
  const std::string digest_path = path(name) + std::string(kDigestSuffix);
  if (!is_copy || !fs::exists(digest_path)) {
    const bool is_new = !files_.contains(normal);
    read(name);
    files_[normal].is_personal |= is_new;
    return path(name);
  }
  const File& file = files_[normal] = {{}, std::string(read_file(digest_path).text()), true};
  fs::path source = fs::path(original) / normal;
  if (original.empty() || !fs::exists(source)) return std::nullopt;
  if (digest_of(read_file(source)) != file.digest) return std::nullopt;
  return source;
}

std::string FolderFiles::read_model(const std::string& name) {
  std::set<std::string> parts;
  read_parts(name, parts);
  std::string digests;
  for (const std::string& part : parts) digests += files_.at(part).digest;
  return digests;
}

void FolderFiles::read_parts(const std::string& name, std::set<std::string>& parts) {
  parts.insert(normal_name(name));
  const std::string_view bytes = read(name).text();
  // Only a short description, or ONNX with its weights apart, names other files.
  constexpr size_t kLongestDescription = 64 << 10;
  if (bytes.size() > kLongestDescription && bytes.find("location") == bytes.npos &&
      !name.ends_with(kMlflowFile))
    return;
  const fs::path folder = fs::path(normal_name(name)).parent_path();
  const fs::path start = fs::path(root_) / folder;
  for (const auto& entry :
       fs::recursive_directory_iterator(start, fs::directory_options::skip_permission_denied)) {
    const std::string part = entry.path().lexically_relative(start);
    if (!entry.is_regular_file() || parts.contains(folder / part)) continue;
    // As a string of JSON, as one of protobuf after its length, or as MLflow names it.
    const std::string forms[] = {'"' + part + '"', "\"./" + part + '"',
                                 static_cast<char>(part.size()) + part, " data: " + part};
    if (std::ranges::any_of(forms, [&](auto& form) { return bytes.find(form) != bytes.npos; }))
      read_parts(folder / part, parts);
  }
}

std::vector<std::string> FolderFiles::stems_in(std::string_view folder,
                                               std::string_view extension) const {
  std::vector<std::string> stems;
  std::error_code absent;
  for (const auto& entry : fs::directory_iterator(path(folder), absent)) {
    const std::string stem = entry.path().stem();
    if (entry.path().extension() == extension && !stem.starts_with('.')) stems.push_back(stem);
  }
  std::ranges::sort(stems);
  return stems;
}

void FolderFiles::check_unchanged() const {
  for (const auto& [name, file] : files_) {
    if (file.is_adopted) continue;
    if (is_being_written(path(name)))
      fail(ErrorCode::Unavailable, "{} is still being written; try again", path(name));
    if (read_file(path(name)).text() != file.bytes.text())
      fail(ErrorCode::Unavailable, "{} changed while it was being read; try again", path(name));
  }
}

std::string FolderFiles::version() const {
  std::string listing;
  for (const auto& [name, file] : files_) listing += fmt::format("{}  {}\n", file.digest, name);
  return to_hex(sha256(listing).view(16));
}

std::optional<std::string> find_decision_file(const std::string& folder) {
  std::error_code unreadable;
  for (const char* name : {"decision.yaml", "decision.yml"}) {
    if (fs::exists(fs::path(folder) / name, unreadable)) return name;
  }
  return std::nullopt;
}

}  // namespace tael::decision
