#pragma once

#include <string>

#include "cli/command.h"
#include "table/options.h"

namespace tael::cli {

// The options that settle how a table is read. A command that reads a second table gives its flags
// a prefix, such as "--expect-".
class TableFlags {
 public:
  explicit TableFlags(std::string prefix = "--") { given_.flag_prefix = std::move(prefix); }

  Options options(const std::string& group);

  // Throws InvalidArgument for flags that are wrong or contradict each other.
  TableOptions resolve(const std::string& id, const std::string& label) const;

 private:
  TableOptions given_;
  std::string delimiter_;
  std::string decimal_;
  std::string empty_rows_;
  bool no_header_ = false;
};

}  // namespace tael::cli
