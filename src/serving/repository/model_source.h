#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

namespace tael::serving {

// Where a model lies: a model file, an MLflow model, or a folder laid out as Triton's are.
struct ModelSource {
  std::string name;
  std::string path;
  bool is_folder = false;    // One of Triton's. An MLflow model counts as a file.
  bool may_be_data = false;  // A text file that lies among the models, and need not be one.
  std::string rival;         // Another path that claims the same name.

  // A folder's versions, ascending. A file has only version 1.
  std::vector<int64_t> versions() const;
  // The folder that holds a version's files.
  std::string folder_of(int64_t version) const;

  // Changes when any of its files does.
  uint64_t fingerprint() const;
};

// The models at these paths, by name. Each path is a model file, a model's folder, or a folder of
// those. Names come from the folders' own entries alone, so no name can lead out of them.
std::map<std::string, ModelSource> find_models(const std::vector<std::string>& paths);

// The names in a folder that are not hidden, in order.
std::vector<std::string> list_folder(const std::string& path);

}  // namespace tael::serving
