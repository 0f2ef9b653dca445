#pragma once

#include <string>
#include <vector>

namespace tael {

// While it lives, lists the paths that map_file() and read_file() open on this thread. One at a
// time.
class FilesRead {
 public:
  FilesRead();
  ~FilesRead();
  FilesRead(const FilesRead&) = delete;
  FilesRead& operator=(const FilesRead&) = delete;

  const std::vector<std::string>& paths() const { return paths_; }

 private:
  std::vector<std::string> paths_;
};

}  // namespace tael
