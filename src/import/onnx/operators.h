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

  // Adds what the layer computes to the graph, and returns its output or outputs.
  std::variant<Operand (*)(const Layer&), Operands (*)(const Layer&)> lower;

  // Every attribute that it understands, between spaces. A layer with any other is refused, so a
  // later opset cannot change a meaning unnoticed.
  std::string_view attributes;

  // What it refuses, for the manual.
  std::string_view limits;

  Operands apply(const Layer& layer) const {
    return std::visit([&](auto function) { return Operands{function(layer)}; }, lower);
  }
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
std::span<const Operator> scatter_operators();
std::span<const Operator> ordering_operators();
std::span<const Operator> selection_operators();
std::span<const Operator> sequence_operators();
std::span<const Operator> control_operators();
std::span<const Operator> window_operators();
std::span<const Operator> recurrent_operators();
std::span<const Operator> quantization_operators();
std::span<const Operator> integer_product_operators();
std::span<const Operator> resampling_operators();
std::span<const Operator> loss_operators();
std::span<const Operator> text_operators();
std::span<const Operator> svm_operators();
std::span<const Operator> ort_fusion_operators();
std::span<const Operator> ort_attention_operators();
std::span<const Operator> ort_quantized_operators();
std::span<const Operator> ort_text_operators();
std::span<const Operator> ort_distance_operators();
std::span<const Operator> ml_model_operators();
std::span<const Operator> ml_feature_operators();

// Null if Tael lacks it.
const Operator* find_operator(std::string_view domain, std::string_view name);

// The table of docs/reference/onnx.md.
std::string operator_table();

}  // namespace tael::onnx
