#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "decision/graph/subgraph_shape.h"

namespace tael::graph {

class SampleReader;

// Turns samples into a model's inputs, with the same bits on every machine. Live decisions, replay
// and backfill all get their tensors here. Safe to share among threads.
class SubgraphTensors {
 public:
  explicit SubgraphTensors(SubgraphShape shape);

  // Fills `nodes` [slots, width] and `mask` [slots]. Throws for a sample that is damaged, of
  // another shape or of a newer version.
  void expand(std::string_view sample, std::span<float> nodes, std::span<float> mask) const;

 private:
  void expand_slot(SampleReader& reader, int slot, float* row) const;
  float squash(uint64_t count) const;

  SubgraphShape shape_;
  std::vector<float> age_scales_;    // In seconds.
  std::vector<float> small_counts_;  // log(1 + count).
};

}  // namespace tael::graph
