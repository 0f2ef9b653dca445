#pragma once

#include <optional>
#include <string>

#include "api/backends.h"
#include "cli/command.h"

namespace tael::cli {

// How a model uses a GPU, for each command that takes --device.
class GpuFlags {
 public:
  Options options();
  GpuOptions settle() const;

 private:
  std::optional<std::string> table_memory_;
  bool resident_ = false;
};

}  // namespace tael::cli
