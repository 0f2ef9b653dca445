#pragma once

#include <functional>
#include <memory>
#include <string>

#include "table/arrow_data.h"

// Jobs name their tables by paths. A table in the caller's memory, such as a data frame, is lent
// under a path of its own, so that every job reads and writes it as it would a file.

namespace tael {

// While it lives, its path stands for the table, on any thread.
class LentTable {
 public:
  using Open = std::function<std::unique_ptr<BatchSource>()>;

  // Messages call the table by `name`. A job may open it more than once.
  LentTable(const std::string& name, Open open);
  LentTable(const std::string& name, std::shared_ptr<BatchSink> sink);
  ~LentTable();
  LentTable(const LentTable&) = delete;
  LentTable& operator=(const LentTable&) = delete;

  const std::string& path() const { return path_; }

 private:
  std::string path_;
};

// Null for a path that is not such a table's.
std::unique_ptr<BatchSource> open_lent_table(const std::string& path);
std::shared_ptr<BatchSink> find_lent_sink(const std::string& path);

}  // namespace tael
