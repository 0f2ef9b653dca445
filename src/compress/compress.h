#pragma once

#include <optional>
#include <string>
#include <vector>

#include "compress/calibration.h"
#include "compress/gate.h"
#include "compress/layers.h"
#include "compress/pruning.h"
#include "engine/race.h"

// A network runs faster with fewer bits or fewer channels, but its scores move. This folder finds
// how far one can go within the user's limits. It runs the model on a sample of the user's rows to
// learn the range of each value, rewrites layers in narrower precisions or prunes them, and has a
// Gate (gate.h) compare the new scores with the original's. The result is an ordinary graph, which
// backends run as they would any other.

namespace tael::compress {

struct Pin {
  std::string pattern;  // A layer's name, in which * stands for any text.
  Precision precision = Precision::Fp32;
};

struct Request {
  std::optional<Precision> precision = Precision::Fp32;  // Empty for the fastest of each layer.
  std::optional<Precision> half;  // To try for a layer that cannot be an integer one, before FP32.
  std::vector<Pin> pins;          // A later one overrides an earlier.
  std::optional<PruningShares> pruning;

  Calibration calibration = Calibration::Percentile;
  int64_t calibration_rows = 4096;
  Limits limits;

  std::vector<int64_t> typical_call;  // The symbols that layers are timed with.
  bool measures_every_layer = false;  // Even where the choice does not need it.
};

struct LayerOutcome {
  Layer layer;         // With the precision that was chosen.
  std::string reason;  // Why that is not the one asked for.
  bool is_slight = false;

  // What the narrowest precision that was considered does to this layer alone, where measured.
  Precision tried = Precision::Fp32;
  std::optional<Deviation> deviation;
  std::optional<RaceTimes> times;
};

struct Outcome {
  Graph graph;  // With facts that say what was done, and how it was checked.
  bool changed = false;
  std::vector<LayerOutcome> layers;
  std::vector<PrunedLayer> pruned;

  std::optional<Verdict> verdict;                      // Empty without data, or if nothing changed.
  std::string blame;                                   // A sentence, if the verdict is a failure.
  std::vector<std::pair<double, double>> score_pairs;  // Gate::headline, before and after.
};

// Pruning needs a sample. Without one, the result is marked unchecked.
Outcome compress(Graph graph, const std::optional<Sample>& sample, const Request& request,
                 const Workbench& bench);

}  // namespace tael::compress
