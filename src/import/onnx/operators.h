#pragma once

#include <span>
#include <string>
#include <string_view>
#include <variant>

#include "import/onnx/layer.h"

namespace tael::onnx {

// An ONNX operator that Tael runs.
struct Operator {
  std::string_view name;

  // Adds what the layer computes to the graph, and returns its output or outputs. Null for If and
  // Loop, which lower.cc inlines.
  std::variant<Operand (*)(const Layer&), Operands (*)(const Layer&)> lower;

  // Every attribute that it understands, between spaces. A layer with any other is refused, so a
  // later opset cannot change a meaning unnoticed.
  std::string_view attributes;

  // What it refuses, for the manual.
  std::string_view limits;
};

// Each family's file lists its own.
std::span<const Operator> arithmetic_operators();
std::span<const Operator> activation_operators();
std::span<const Operator> product_operators();
std::span<const Operator> attention_operators();
std::span<const Operator> normalization_operators();
std::span<const Operator> reduction_operators();
std::span<const Operator> shape_operators();
std::span<const Operator> movement_operators();
std::span<const Operator> indexing_operators();
std::span<const Operator> window_operators();
std::span<const Operator> recurrent_operators();
std::span<const Operator> quantization_operators();
std::span<const Operator> ml_model_operators();
std::span<const Operator> ml_feature_operators();

// Null if Tael lacks it.
const Operator* find_operator(std::string_view domain, std::string_view name);

// The table of docs/reference/onnx.md.
std::string operator_table();

}  // namespace tael::onnx
