// The operators into which ONNX Runtime's optimiser fuses layers. Each is taken apart again, since
// the compiler does its own fusing.

#include "import/onnx/operators.h"

namespace tael::onnx {
namespace {

constexpr double kFusedNormEpsilon = 1e-12;

using Attributes = std::vector<AttributeDef>;

// The layer's "activation", with the parameters that it lists or names.
Operand activated(const Layer& layer, Operand x) {
  if (!layer.has("activation")) return x;
  const std::string type = layer.text("activation");
  Attributes attributes;
  const std::vector<double> listed = layer.numbers("activation_params");
  for (size_t at = 0; at < listed.size() && at < 2; ++at) {
    const std::string name = type == "Clip" ? (at == 0 ? "min" : "max")
                             : at == 0      ? "alpha"
                                            : "beta";
    attributes.push_back({.name = name, .value = listed[at]});
  }
  for (const std::string name : {"alpha", "beta", "gamma"}) {
    if (layer.has("activation_" + name))
      attributes.push_back({.name = name, .value = layer.number("activation_" + name)});
  }
  return layer.lower_as(type, {x}, attributes);
}

// The first two inputs, and the third if it is there.
Operands factors_and_bias(const Layer& layer) {
  Operands inputs{layer.input(0), layer.input(1)};
  if (const std::optional<Operand> bias = layer.optional_input(2)) inputs.push_back(*bias);
  return inputs;
}

Operand fused_gemm(const Layer& layer) {
  return activated(layer, layer.lower_as("Gemm", factors_and_bias(layer)));
}

Operand fused_conv(const Layer& layer) {
  return activated(layer, layer.plus_input(layer.lower_as("Conv", factors_and_bias(layer)), 3));
}

Operand fused_matmul(const Layer& layer) {
  const auto factor = [&](size_t index, const std::string& letter) {
    Operand x = layer.input(index);
    if (layer.flag("transBatch" + letter)) x = move_axis(x, 0, -2);
    return layer.flag("trans" + letter) && x.rank() > 1 ? move_axis(x, -1, -2) : x;
  };
  return scaled(layer.lower_as("MatMul", {factor(0, "A"), factor(1, "B")}),
                layer.number("alpha", 1));
}

Operand exact_gelu(const Layer& layer) {
  return layer.lower_as("Gelu", {layer.plus_input(layer.input(0), 1)});
}

Operand fast_gelu(const Layer& layer) {
  return layer.lower_as("Gelu", {layer.plus_input(layer.input(0), 1)},
                        Attributes{{.name = "approximate", .value = std::string("tanh")}});
}

Operand quick_gelu(const Layer& layer) {
  return layer.lower_as("Swish", {layer.input(0)},
                        Attributes{{.name = "alpha", .value = layer.number("alpha", 1.702)}});
}

Operand fused_norm(const Layer& layer, std::string_view type, const Operands& inputs) {
  return layer.lower_as(
      type, inputs,
      Attributes{{.name = "epsilon", .value = layer.number("epsilon", kFusedNormEpsilon)}});
}

// The second and third outputs are statistics for training.
Operands norm_and_sum(const Layer& layer, Operand norm, Operand sum) {
  refuse_if(layer.wants_output(1) || layer.wants_output(2), "giving the mean and the deviation");
  return {norm, norm, norm, sum};
}

Operands skip_layer_norm(const Layer& layer) {
  const Operand sum = layer.plus_input(layer.input(0), 4) + layer.input(1);
  Operands inputs{sum, layer.input(2)};
  if (const std::optional<Operand> shift = layer.optional_input(3)) inputs.push_back(*shift);
  return norm_and_sum(layer, fused_norm(layer, "LayerNormalization", inputs), sum);
}

Operands skip_rms_norm(const Layer& layer) {
  const Operand sum = layer.plus_input(layer.input(0), 3) + layer.input(1);
  return norm_and_sum(layer, fused_norm(layer, "RMSNormalization", {sum, layer.input(2)}), sum);
}

// BERT's three embeddings and their norm. The second output is the length of each text.
Operands embed_layer_norm(const Layer& layer) {
  Builder& builder = layer.builder();
  const Operand ids = layer.input(0);
  expect_rank(ids, 2, "the ids");
  const std::optional<Operand> places = layer.optional_input(8);
  Operand sum = gather(layer.input(2), ids, 0) +
                gather(layer.input(3), places ? *places : builder.range(0, ids.dim(1)), 0);
  if (const std::optional<Operand> segments = layer.optional_input(1))
    sum = sum + gather(layer.input(4), *segments, 0);

  const std::optional<Operand> mask = layer.optional_input(7);
  const Operand counts =
      mask ? map(*mask, [](Expr seen) { return cast(equal(seen, seen.like(1)), DType::I32); })
           : expand(builder.scalar(0, DType::I32), ids.dims());
  return {fused_norm(layer, "LayerNormalization", {sum, layer.input(5), layer.input(6)}),
          squeeze(reduce(counts, Reduction::Sum, {1}), {1}), sum};
}

}  // namespace

std::span<const Operator> ort_fusion_operators() {
  static const Operator kOperators[] = {
      {"BiasGelu", exact_gelu},
      {"EmbedLayerNormalization", embed_layer_norm, "epsilon mask_index_type"},
      {"FastGelu", fast_gelu},
      {"FusedConv", fused_conv,
       "activation activation_params auto_pad dilations group kernel_shape pads strides"},
      {"FusedGemm", fused_gemm,
       "activation activation_alpha activation_beta activation_gamma alpha beta transA transB"},
      {"FusedMatMul", fused_matmul, "alpha transA transB transBatchA transBatchB"},
      {"Gelu", exact_gelu},
      {"QuickGelu", quick_gelu, "alpha"},
      {"SkipLayerNormalization", skip_layer_norm, "epsilon"},
      {"SkipSimplifiedLayerNormalization", skip_rms_norm, "epsilon"},
  };
  return kOperators;
}

}  // namespace tael::onnx
