#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "compress/compress.h"
#include "jobs/models/sample_source.h"
#include "jobs/models/tuning_shapes.h"

namespace tael {

// What to make of a model. docs/guides/precision.md gives the meaning of each.
struct BuildSettings {
  std::string output;  // The engine file.
  std::string report;  // A page for a validator, if one is wanted.

  std::string precision;
  bool fp16 = false;
  bool bf16 = false;
  bool int8 = false;
  std::vector<std::string> pins;  // LAYER=PRECISION.
  std::string pins_from;
  std::vector<std::string> op_libraries;  // That the engine of `pins_from` needs.
  std::optional<compress::PruningShares> pruning;

  SampleSource sample;
  std::string calibration = "percentile";
  int64_t calibration_rows = compress::Request().calibration_rows;
  compress::Limits limits;
  std::string risky = "high";

  TuningShapes tuning;
  int threads = 1;  // That the engine will run on.
};

struct BuildResult {
  std::optional<compress::Verdict> verdict;  // Empty unless the gate had something to check.
  std::string blame;  // Why the gate failed. If there is one, no engine was written.
};

// Lowers the model's precision, checks it, tunes it for the backend and writes its engine file.
// Messages call the model `model_name`, and `model_files` are never overwritten.
BuildResult build_engine(Graph graph, const std::string& model_name,
                         std::span<const std::string> model_files, const Backend& backend,
                         const BuildSettings& settings, const Notify& notify);

}  // namespace tael
