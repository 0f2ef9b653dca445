#pragma once

#include <map>
#include <optional>

#include "ops/op.h"

namespace tael::onnx {

// An integer tensor whose element at (i, j, ...) is offset + i * strides[0] + j * strides[1] + ...
struct Ramp {
  Dim offset;
  Dims strides;  // 0 along an axis of extent 1.
};

// What is known at import about integer and bool tensors that depend on the symbols but on no
// input's data: the shapes that a model computes, and the positions that it indexes by.
class SymbolicValues {
 public:
  explicit SymbolicValues(const Graph& graph) : graph_(graph) {}

  // Learns what follows for the output of a node.
  void follow(const Node& node);

  // Every element of a small tensor, constant or not.
  std::optional<Dims> elements(ValueId value) const;
  std::optional<Ramp> ramp(ValueId value) const;

 private:
  std::optional<Dim> pattern(ValueId value) const;
  std::optional<Dims> derive_elements(const Node& node) const;
  std::optional<Dims> map_elements(const Node& node, const Shape& shape) const;
  std::optional<Dims> move_elements(const Node& node) const;
  std::optional<Dim> derive_pattern(const Node& node) const;

  const Graph& graph_;
  std::map<ValueId, Dims> elements_;
  std::map<ValueId, Dim> patterns_;  // Any element, in terms of its position: see symbolic.cc.
};

}  // namespace tael::onnx
