#pragma once

#include "ops/reduce.h"

namespace tael {

// Accumulate(x): at each position along "axis", the Sum or Product "reduction" of the elements up
// to and including it. It is one chain in ascending order, from +0 or 1.
extern const OpDef kAccumulate;
ValueId add_accumulate(Graph& graph, ValueId x, Reduction reduction, int axis);

// Its definition, for one way of combining and the total that each line starts from.
template <class T, T (*combine)(T, T)>
void accumulate_lines(const AxisSplit& split, const T* x, T* y, T start) {
  const int64_t block = split.extent * split.inner;
  for (int64_t outer = 0; outer < split.outer && block > 0; ++outer, x += block, y += block) {
    if (split.inner == 1) {  // The total stays in a register.
      T total = start;
      for (int64_t at = 0; at < block; ++at) y[at] = total = combine(total, x[at]);
      continue;
    }
    for (int64_t at = 0; at < split.inner; ++at) y[at] = combine(start, x[at]);
    for (int64_t at = split.inner; at < block; ++at) y[at] = combine(y[at - split.inner], x[at]);
  }
}

}  // namespace tael
