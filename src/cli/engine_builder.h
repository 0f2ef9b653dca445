#pragma once

#include <optional>
#include <string>
#include <vector>

#include "cli/model_options.h"
#include "cli/sample_flags.h"
#include "cli/tuning_flags.h"
#include "compress/compress.h"

namespace tael::cli {

// What `build` and `prune` share: precision, the gate, tuning and writing the engine.
class EngineBuilder {
 public:
  // With a command's own options first.
  Options options(const Options& own);

  Exit build(const std::string& model, const std::string& output,
             const std::optional<compress::PruningShares>& pruning);

 private:
  Options precision_options();
  Options gate_options();

  compress::Request request() const;
  std::vector<compress::Pin> pins() const;
  bool has_limits() const;

  std::string precision_;
  bool fp16_ = false;
  bool bf16_ = false;
  bool int8_ = false;
  std::vector<std::string> pins_;
  std::string pins_from_;
  std::string calibration_ = "percentile";
  int64_t calibration_rows_ = compress::Request().calibration_rows;

  compress::Limits limits_;
  std::string risky_ = "high";
  std::string report_;

  SampleFlags sample_;
  TuningFlags tuning_;
  ModelOptions target_;
};

}  // namespace tael::cli
