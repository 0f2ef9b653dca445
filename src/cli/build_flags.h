#pragma once

#include <optional>
#include <string>

#include "cli/model_options.h"
#include "cli/table_flags.h"
#include "jobs/models/build.h"

namespace tael::cli {

// What `build` and `prune` share: precision, the gate, tuning and writing the engine.
class BuildFlags {
 public:
  // With a command's own options first.
  Options options(const Options& own);

  Exit build(const std::string& model, const std::string& output,
             const std::optional<compress::PruningShares>& pruning);

 private:
  Options precision_options();
  Options gate_options();

  BuildSettings settings_;
  TableFlags table_;
  ModelOptions target_;
};

}  // namespace tael::cli
