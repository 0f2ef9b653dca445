#include "support/scratch_folder.h"

#include <cstdlib>
#include <filesystem>
#include <fstream>

#include "base/file.h"

namespace tael::test {

ScratchFolder::ScratchFolder()
    : path_(std::filesystem::temp_directory_path() / "tael-test-XXXXXX") {
  if (mkdtemp(path_.data()) == nullptr) fail_from_errno("create", path_);
}

ScratchFolder::~ScratchFolder() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

std::string ScratchFolder::write(std::string_view name, std::string_view contents) const {
  std::string file = path(name);
  std::filesystem::create_directories(std::filesystem::path(file).parent_path());
  std::ofstream(file, std::ios::binary) << contents;
  return file;
}

}  // namespace tael::test
