#pragma once

#include "ops/op.h"

namespace tael {

// CouplePairs(x F32 [..., n * (n - 1) / 2]): the probabilities [..., n] of the n "classes", from
// the probability that i wins against j for each pair i < j, in the order (0, 1), (0, 2), ...,
// (1, 2), ... It is the second method of Wu, Lin and Weng (2004), stopped as early as LIBSVM stops
// it, since scikit-learn's answers depend on that. The steps are in float64.
extern const OpDef kCouplePairs;
ValueId add_couple_pairs(Graph& graph, ValueId x, int64_t classes);

}  // namespace tael
