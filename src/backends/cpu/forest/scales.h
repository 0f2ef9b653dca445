#pragma once

#include <span>
#include <vector>

#include "backends/cpu/forest/codes.h"
#include "base/buffer.h"
#include "ir/forest.h"

namespace tael::cpu::forest {

// A feature's distinct thresholds, ascending. A value's rank is the number of them below it, so it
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
  uint32_t column_count = 0;
  int32_t feature_count = 0;
};

// Makes the scales for inputs of type F32 or F64, with columns from 0, and sets the test of each
// Threshold node. `tests` has an entry for each node.
Scales make_scales(const Forest& forest, DType input_type, std::span<Test> tests);

}  // namespace tael::cpu::forest
