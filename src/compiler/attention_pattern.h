#pragma once

#include "compiler/rewriter.h"

// Attention is recognised by what it means, not by how an exporter spelled it. Any product of a
// softmax with values is followed back to the product that made the scores, and the steps between
// the two are collected. mask_analysis.h finds out what each step depends on, attention_masks.h
// makes a key mask, a band and a score bias of them, and attention_heads.h finds where the heads
// lie.

namespace tael {

// A Rewriter rule that replaces softmax(scale * q k + biases) v by an Attention.
std::optional<ValueId> recognise_attention(Rewriter& rewriter, const Node& node);

}  // namespace tael
