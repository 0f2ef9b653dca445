#pragma once

#include <optional>
#include <vector>

#include "backends/cpu/forest/block_layout.h"
#include "backends/cpu/forest/categories.h"
#include "backends/cpu/forest/collector.h"
#include "backends/cpu/forest/row_layout.h"
#include "backends/cpu/forest/scales.h"

namespace tael::cpu::forest {

// All the layouts of a forest. They are the same for every input type and instruction set.
struct PackedForest {
  std::vector<Thresholds> thresholds;
  std::vector<CategoryTable> categories;
  WalkLayout walk;
  RowLayout row;
  BlockLayout block;
  LeafValues leaves;  // Only if the forest sums constants.

  // The codes of one row.
  int64_t columns() const;
};

bool sums_constants(const Forest& forest);

// Which layouts to make beside the walk's.
struct Sweeps {
  bool row = true;
  bool block = true;
};

// Returns nothing for a forest that outgrows the layouts. Fills `facts`.
std::optional<PackedForest> pack_forest(const Forest& forest, Sweeps sweeps,
                                        std::vector<NodeFacts>& facts);

// The bytes of Forest::packed, for a forest that sums constants and has both sweeps.
Buffer encode_packed_forest(PackedForest packed);

// Reads Forest::packed, whose large arrays stay where they lie. Returns nothing if it is empty, or
// was written by a Tael with other layouts.
std::optional<PackedForest> decode_packed_forest(const Forest& outline);

// Throws InvalidModel unless the kernels would stay within their memory, and come to an end.
void check_packed_forest(const Forest& outline, const PackedForest& packed);

}  // namespace tael::cpu::forest
