#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "base/buffer.h"

namespace tael::decision {

// The files that a decision has read from its folder. They make its version.
class FolderFiles {
 public:
  struct File {
    Buffer bytes;
    std::string digest;  // SHA-256, in hex.
    // It is a table of customers. Records hold the values that were used, so a state folder keeps
    // only its digest, under its name followed by kDigestSuffix.
    bool is_personal = false;
    bool is_adopted = false;  // The folder itself does not have it.
  };
  static constexpr std::string_view kDigestSuffix = ".sha256";

  explicit FolderFiles(std::string root = {}) : root_(std::move(root)) {}

  const std::string& root() const { return root_; }
  // These throw InvalidModel for a name that leads out of the folder.
  std::string path(std::string_view name) const;
  const Buffer& read(const std::string& name);
  // As UTF-8, without a byte order mark.
  std::string read_text(const std::string& name);

  // Counts bytes from elsewhere as the file of this name, so that they are part of the version.
  void adopt(const std::string& name, const Buffer& bytes);

  // Notes a table of customers, and gives the path to read it from. For a state folder's copy, that
  // is in `original`, if that still has it.
  std::optional<std::string> note_personal(const std::string& name, bool is_copy,
                                           const std::string& original);

  // Reads a model file and those that it names, as a hybrid does its parts. Returns a text that
  // changes with any of them.
  std::string read_model(const std::string& name);

  // The names, without the extension, of the files in a subfolder that have it.
  std::vector<std::string> stems_in(std::string_view folder, std::string_view extension) const;

  // Throws Unavailable if a file is no longer as it was read, or a process has it open for writing,
  // as during a copy.
  void check_unchanged() const;

  const std::map<std::string, File>& all() const { return files_; }
  // 32 hexadecimal digits.
  std::string version() const;

 private:
  void read_parts(const std::string& name, std::set<std::string>& parts);

  std::string root_;
  std::map<std::string, File> files_;
};

// The name of a folder's YAML file, if it is a decision folder.
std::optional<std::string> find_decision_file(const std::string& folder);

}  // namespace tael::decision
