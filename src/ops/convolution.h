#pragma once

#include "ops/reduce.h"
#include "ops/window.h"

// The operators that slide a Window over x [rows, positions..., channels].
//
// A convolution is Linear(Unfold(x)), so whatever works on a product works on it too: folding,
// epilogues and lower precision. A backend that can read the windows in place has merge_windows
// (compiler/windows.h) put the Unfold into the product.

namespace tael {

// Unfold(x) gives [rows, counts..., taps * channels]: the lines under each window's taps, one after
// another, with zeros for a tap that is outside. Any type but strings.
extern const OpDef kUnfold;
ValueId add_unfold(Graph& graph, ValueId x, const Window& window);

// Pool(x) gives [rows, counts..., channels]: the Sum or Max "reduction" of each channel, over the
// taps that are inside, in order. It starts from +0, or from the type's lowest value, which for a
// float is -infinity.
extern const OpDef kPool;
ValueId add_pool(Graph& graph, ValueId x, const Window& window, Reduction reduction);

// Depthwise(x, weights [taps, channels], bias [channels], extras...) gives
// [rows, counts..., channels], all in F32. Each channel starts at +0 and takes
// sum = fma(x, weight, sum) over the taps that are inside, in order; then the bias is added. The
// weights and the bias need not be constant. It takes an epilogue as Linear does.
extern const OpDef kDepthwise;
ValueId add_depthwise(Graph& graph, ValueId x, ValueId weights, ValueId bias, const Window& window);

// For the `evaluate` of a product with a window: what Unfold makes of its first input.
Tensor unfolded(const Node& node, const OpCall& call);

}  // namespace tael
