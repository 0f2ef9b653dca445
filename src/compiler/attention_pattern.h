#pragma once

#include "compiler/rewriter.h"

// Rewriter rules that find attention in what exporters write.

namespace tael {

// Replaces softmax(scale * q k + mask) v by an Attention, where the mask depends only on the row
// and the key. Any other mask leaves the products and the softmax as they are.
std::optional<ValueId> recognise_attention(Rewriter& rewriter, const Node& node);

// `0 <= arange(length)` is true throughout. Exporters build a mask's query axis from it.
std::optional<ValueId> settle_range_comparison(Rewriter& rewriter, const Node& node);

}  // namespace tael
