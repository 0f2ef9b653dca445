#pragma once

#include <span>
#include <vector>

#include "backends/cpu/forest/codes.h"
#include "backends/cpu/forest/packed_array.h"
#include "ir/forest.h"

namespace tael::cpu::forest {

// A feature's distinct thresholds, ascending. It has two sets if only some of its splits take zero
// for missing.
struct Thresholds {
  int32_t feature = 0;
  bool zero_is_missing = false;
  PackedArray<double> values;
};

// Thresholds, in the input's type. A value's rank is the number of them below it, so it
// goes right of threshold j exactly when its rank exceeds j.
//
// A code holds 256 ranks, so the thresholds are cut into windows of 255. Each window has two
// columns: a missing value has the lowest code in the first, and the highest in the second.
struct Scale {
  static constexpr int kWindow = 255;
  static constexpr int kFanOut = 16;

  int32_t feature = 0;
  uint32_t first_column = 0;
  int32_t windows = 0;

  // Its search tree, in Scales::pivots. Node n holds kFanOut pivots, and pivot i is the last
  // threshold under node n * kFanOut + 1 + i. Infinity follows the last threshold.
  int32_t levels = 0;
  int64_t first_pivot = 0;

  double missing_band = -1;  // A value no larger than this in size is missing.
};

struct Scales {
  std::vector<Scale> scales;  // Fewest levels first.
  Buffer pivots;              // Of the input's type.
  int32_t feature_count = 0;
};

// Also sets the test of each Threshold node, with columns from 0. `tests` has an entry for each
// node.
std::vector<Thresholds> find_thresholds(const Forest& forest, std::span<Test> tests);

// The columns that their scales take.
int64_t column_count(std::span<const Thresholds> all);

// For inputs of type F32 or F64. The forest may be an outline.
Scales make_scales(const Forest& forest, std::span<const Thresholds> all, DType input_type);

}  // namespace tael::cpu::forest
