// The quantised operators of ONNX Runtime's own domain.

#include "import/onnx/constants.h"
#include "import/onnx/operators.h"
#include "import/onnx/quantization.h"
#include "ops/fold.h"
#include "ops/movement.h"

namespace tael::onnx {
namespace {

// The input at `index`, on the grid that the next two give.
Operand real_input(const Layer& layer, size_t index) {
  return dequantized(layer.input(index), grid_at(layer, index + 1, index + 2));
}

// On the grid at `index` and after it, in the type of the input `like`.
Operand onto_grid(const Layer& layer, Operand result, size_t index, size_t like = 0) {
  return quantized(result, grid_at(layer, index, index + 1), layer.input(like).dtype());
}

// The operator of ONNX whose name follows "QLinear".
Operand in_floats(const Layer& layer, const Operands& inputs) {
  return layer.lower_as(layer.node().type.substr(std::string_view("QLinear").size()), inputs);
}

Operand qlinear_unary(const Layer& layer) {
  return onto_grid(layer, in_floats(layer, {real_input(layer, 0)}), 3);
}

Operand qlinear_binary(const Layer& layer) {
  return onto_grid(layer, in_floats(layer, {real_input(layer, 0), real_input(layer, 3)}), 6);
}

Operand qlinear_pool(const Layer& layer) {
  if (!layer.flag("channels_last")) return qlinear_unary(layer);
  const Operand pooled = in_floats(layer, {move_axis(real_input(layer, 0), -1, 1)});
  return onto_grid(layer, move_axis(pooled, 1, -1), 3);
}

Operand qlinear_softmax(const Layer& layer) {
  if (layer.integer("opset") >= 13) return qlinear_unary(layer);
  const Operand x = real_input(layer, 0);
  const Operand lines = flatten_from(x, normalize_axis(layer.integer("axis", -1), x.rank()));
  return onto_grid(layer, reshape(softmax(lines, -1), x.dims()), 3);
}

Operand qlinear_concat(const Layer& layer) {
  Operands parts{real_input(layer, 2)};
  for (size_t index = 5; index < layer.node().inputs.size(); index += 3)
    parts.push_back(real_input(layer, index));
  return onto_grid(layer, concat(parts, layer.integer("axis")), 0, 2);
}

Operand qlinear_where(const Layer& layer) {
  return onto_grid(layer, choose(layer.input(0), real_input(layer, 1), real_input(layer, 4)), 7, 1);
}

// Large constants are folded only by the compiler, but a product needs its weights now.
Operand transposed_at_once(Operand matrix) {
  expect_rank(matrix, 2, "each factor");
  if (!matrix.constant()) return transpose(matrix, {1, 0});
  Graph scratch;
  const ValueId result = add_transpose(scratch, scratch.add_constant(*matrix.constant()), {1, 0});
  fold_if_constant(scratch, scratch.nodes[0]);
  return matrix.builder().constant(*scratch.constant(result));
}

Operand quantized_gemm(const Layer& layer) {
  const auto factor = [&](size_t index, std::string_view transposed) {
    return layer.flag(transposed) ? transposed_at_once(layer.input(index)) : layer.input(index);
  };
  const Grid a = grid_at(layer, 1, 2);
  const Grid b = grid_at(layer, 4, 5);
  Operand sums =
      levels_of(integer_product(layer, factor(0, "transA"), a.zero, factor(3, "transB"), b.zero));
  if (const std::optional<Operand> bias = layer.optional_input(6)) sums = sums + levels_of(*bias);
  const Operand result = sums * scaled(a.scale * b.scale, layer.number("alpha", 1));
  return layer.optional_input(7) ? onto_grid(layer, result, 7, 8) : result;
}

Operand integer_to_float(const Layer& layer) {
  return layer.plus_input(scaled_product(layer, layer.input(0), grid_at(layer, 2, 4),
                                         layer.input(1), grid_at(layer, 3, 5)),
                          6);
}

Operand dynamic_matmul(const Layer& layer) {
  const auto [integers, grid] = quantized_dynamically(layer.input(0));
  return layer.plus_input(
      scaled_product(layer, integers, grid, layer.input(1), grid_at(layer, 2, 3)), 4);
}

// Element `index` of a line of bytes that holds numbers of so many bits, from the low end.
int packed_number(const uint8_t* line, int64_t index, int64_t bits) {
  return line[index * bits / 8] >> index * bits % 8 & ((1 << bits) - 1);
}

// Each output's weights are packed in blocks, and each block has a scale and a zero point.
Operand matmul_narrow_weights(const Layer& layer) {
  const int64_t depth = layer.integer("K");
  const int64_t width = layer.integer("N");
  const int64_t bits = layer.integer("bits", 4);
  const int64_t block = layer.integer("block_size");
  const std::optional<Tensor> packed = layer.input(1).constant();
  const std::optional<Tensor> scale_tensor = layer.input(2).constant();
  const std::optional<Operand> zero = layer.optional_input(3);
  refuse_if(!packed || !scale_tensor || (zero && !zero->constant()), "a weight that is computed");
  refuse_if(layer.optional_input(4).has_value(), "a list of groups");
  refuse_if(zero && zero->dtype() != DType::U8, "a zero point that is a float");
  const auto is_size = [](int64_t size) { return size > 0 && size < (1 << 28); };
  check_model((bits == 2 || bits == 4 || bits == 8) && is_size(depth) && is_size(width) &&
                  is_size(block) && block % 8 == 0,
              "its sizes are malformed");
  grid_at(layer, 2, 3);
  const int64_t blocks = (depth + block - 1) / block;
  const int64_t line_bytes = blocks * block * bits / 8;
  const int64_t zero_bytes = (blocks * bits + 7) / 8;
  const std::vector<double> scales = to_doubles(*scale_tensor);
  const auto bytes = packed->values<uint8_t>();
  const auto zeros = zero ? zero->constant()->values<uint8_t>() : std::span<const uint8_t>();
  check_model(std::ssize(bytes) == width * line_bytes && std::ssize(scales) == width * blocks &&
                  (!zero || std::ssize(zeros) == width * zero_bytes),
              "its weights do not fit its sizes");

  Tensor weights(DType::F32, {depth, width});
  float* next = weights.mutable_values<float>().data();
  for (int64_t k = 0; k < depth; ++k) {
    for (int64_t n = 0; n < width; ++n) {
      const int middle =
          zero ? packed_number(&zeros[n * zero_bytes], k / block, bits) : 1 << (bits - 1);
      *next++ = static_cast<float>((packed_number(&bytes[n * line_bytes], k, bits) - middle) *
                                   scales[n * blocks + k / block]);
    }
  }
  return layer.plus_input(
      layer.lower_as("MatMul", {layer.input(0), layer.builder().constant(weights)}), 5);
}

// The tables and the norm's weights are quantised, with their scales and zero points after the
// mask.
Operands quantized_embeddings(const Layer& layer) {
  constexpr size_t kPlainPositions = 8;
  std::map<size_t, std::optional<Operand>> inputs{{kPlainPositions, std::nullopt}};
  for (size_t index = 2; index <= 6; ++index) {
    if (const std::optional<Operand> levels = layer.optional_input(index))
      inputs[index] = dequantized(*levels, grid_at(layer, index + 6, index + 11));
  }
  return find_operator(kOrtDomain, "EmbedLayerNormalization")->apply(layer.with_inputs(inputs));
}

// ONNX Runtime also rounds the input and each step's state to 8 bits, which only adds noise.
Operands quantized_lstm(const Layer& layer) {
  const auto weights = [&](size_t index, size_t scale) {
    // They are [directions, inputs, gates], with a grid for each direction or for each gate of it.
    const auto spread = [](Operand x) {
      return x.rank() == 0 ? x : unsqueeze(x, x.rank() == 1 ? Axes{1, 2} : Axes{1});
    };
    const Grid grid = grid_at(layer, scale, scale + 1);
    return transpose(dequantized(layer.input(index), {spread(grid.zero), spread(grid.scale)}),
                     {0, 2, 1});
  };
  layer.graph().facts.push_back(
      {"quantised LSTM",
       fmt::format("'{}' runs in float32 on its quantised weights, so it lacks the noise of ONNX "
                   "Runtime's rounding at each step",
                   layer.node().name),
       true});
  return find_operator("", "LSTM")
      ->apply(layer.with_inputs({{1, weights(1, 8)}, {2, weights(2, 10)}}));
}

template <bool quantizes>
Operand as_in_onnx(const Layer& layer) {
  return layer.lower_as(quantizes ? "QuantizeLinear" : "DequantizeLinear", layer.inputs());
}

}  // namespace

std::span<const Operator> ort_quantized_operators() {
  static const Operator kOperators[] = {
      {"DequantizeLinear", as_in_onnx<false>, "axis"},
      {"DynamicQuantizeLSTM", quantized_lstm,
       "activation_alpha activation_beta activations clip direction hidden_size input_forget",
       "As `LSTM`, in float32: only the weights are quantised"},
      {"DynamicQuantizeMatMul", dynamic_matmul},
      {"MatMulIntegerToFloat", integer_to_float},
      {"MatMulNBits", matmul_narrow_weights, "K N accuracy_level bits block_size",
       "The weights are widened to float32"},
      {"QEmbedLayerNormalization", quantized_embeddings, "epsilon"},
      {"QGemm", quantized_gemm, "alpha transA transB"},
      {"QLinearAdd", qlinear_binary},
      {"QLinearAveragePool", qlinear_pool,
       "auto_pad ceil_mode channels_last count_include_pad kernel_shape pads strides"},
      {"QLinearConcat", qlinear_concat, "axis"},
      {"QLinearGlobalAveragePool", qlinear_pool, "channels_last"},
      {"QLinearLeakyRelu", qlinear_unary, "alpha"},
      {"QLinearMul", qlinear_binary},
      {"QLinearSigmoid", qlinear_unary},
      {"QLinearSoftmax", qlinear_softmax, "axis opset"},
      {"QLinearWhere", qlinear_where},
      {"QuantizeLinear", as_in_onnx<true>, "axis"},
  };
  return kOperators;
}

}  // namespace tael::onnx
