#pragma once

#include <optional>

#include "ir/graph.h"

namespace tael {

// The key mask of an Attention. Empty for any other node.
std::optional<ValueId> key_bias_of(const Node& node);

// Bool: which keys a bias does not mask.
ValueId add_unmasked(Graph& graph, ValueId bias);

// Tells which values hold something for each token of [rows, length], and which nodes keep the
// tokens apart.
class TokenGrid {
 public:
  // That of the graph's first key mask.
  static std::optional<TokenGrid> find(const Graph& graph);

  const Dim& rows() const { return rows_; }
  const Dim& length() const { return length_; }

  // How many leading axes count the tokens: 2 for [rows, length, ...], 1 for [rows * length, ...]
  // and 3 for a lone head's [rows, 1, length, ...]. At least one more must follow. Otherwise 0.
  int token_axes(ValueId value) const;
  bool holds(ValueId value) const { return token_axes(value) > 0; }
  // [rows, length, 1].
  bool is_mask(ValueId value) const;

  // Whether this input of a Map that gives tokens varies with their position, but not their row.
  bool is_by_position(const Node& node, ValueId input) const;

  // Whether the node computes each token from that token's elements, its position and constants.
  bool is_token_wise(const Node& node) const;

  bool is_masked_attention(const Node& node) const;

 private:
  TokenGrid(const Graph& graph, const Dims& bias)
      : graph_(graph), rows_(bias[0]), length_(bias[1]) {}

  Dims aligned_dims(const Node& node, ValueId input) const;

  const Graph& graph_;
  Dim rows_;
  Dim length_;
};

}  // namespace tael
