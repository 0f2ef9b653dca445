#pragma once

#include <optional>

#include "ir/graph.h"

namespace tael::cuda {

// Prepares a fused graph's products for the tensor cores.
//
// - A float16 or bfloat16 Linear gets an input of that type from a Map, which products of one input
//   share, and which can be done as the input is stored. A convolution's input is narrowed before
//   it is unfolded, and its channels are padded with zeros to whole units of 16 bytes.
// - Attention, recurrences and MatMuls that read such a product take its type too, where a kernel
//   has their shape. Attention gets narrow inputs likewise, and the others a product_type_of().
// - IntegerLinear gets integers: see rounding.h.
void narrow_products(Graph& graph);

// The type that a Recurrent or a MatMul rounds its factors to, if any.
std::optional<DType> product_type_of(const Node& node);

constexpr int64_t kWidestCellInOneBlock = 128;

// Whether the node is a Map of one input to float16 or bfloat16.
bool is_narrowing(const Graph& graph, const Node& node);

// Whether each head of each of an Attention's operands starts on a multiple of so many elements.
bool heads_start_on(int64_t elements, const Graph& graph, const Node& attention);

}  // namespace tael::cuda
