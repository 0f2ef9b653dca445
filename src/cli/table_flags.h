#pragma once

#include <string>

#include "cli/command.h"
#include "table/table_settings.h"

namespace tael::cli {

// The options that settle how a table is read. A command that reads a second table gives its flags
// a prefix, such as "--expect-".
struct TableFlags : TableSettings {
  explicit TableFlags(std::string prefix = "--") { given.flag_prefix = std::move(prefix); }

  Options options(const std::string& group);
};

}  // namespace tael::cli
