#pragma once

#include <map>
#include <tuple>

#include "compress/layers.h"
#include "compress/sample.h"
#include "engine/race.h"

namespace tael::compress {

// Times layers on the target device, each alone, with as many rows as it has in a typical call.
class LayerTimer {
 public:
  LayerTimer(const Graph& graph, std::vector<int64_t> typical_call, const Workbench& bench)
      : graph_(graph), symbols_(std::move(typical_call)), bench_(bench) {}

  // First in FP32, and second in this precision. Layers of one shape are timed once.
  RaceTimes time(const Layer& layer, Precision precision);

 private:
  const Graph& graph_;
  std::vector<int64_t> symbols_;
  const Workbench& bench_;
  std::map<std::tuple<bool, int64_t, int64_t, int64_t, Precision>, RaceTimes> known_;
};

}  // namespace tael::compress
