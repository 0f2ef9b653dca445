#include "ops/integer_linear.h"

#include "base/arithmetic.h"
#include "ops/convolution.h"
#include "ops/epilogue.h"

namespace tael {
namespace {

enum IntegerInput { kRow, kIntegers, kRowBias, kScales, kGains, kOffsets };

std::vector<TensorType> infer_integer_linear(Graph& graph, const Node& node) {
  check_model(node.inputs.size() >= kIntegerLinearFirstExtra,
              "IntegerLinear takes an input and five constants");
  node.get<int64_t>("per_row");
  const auto is_constant = [&](int input, DType dtype, const Shape& shape) {
    const Tensor* tensor = graph.constant(node.inputs[input]);
    return tensor != nullptr && tensor->dtype() == dtype && tensor->shape() == shape;
  };
  const int64_t k = product(graph.type(node.inputs[kGains]).dims).constant();
  const int64_t n = product(graph.type(node.inputs[kScales]).dims).constant();
  TensorType result = product_rows(graph, node);
  check_model(result.dtype == DType::F32 && result.rank() >= 1, "IntegerLinear takes float32 rows");
  check_model(k >= 1 && k <= kMostIntegerDepth, "IntegerLinear sums from 1 to {} products, not {}",
              kMostIntegerDepth, k);
  check_model((is_constant(kIntegers, DType::I8, {k, n}) ||
               is_constant(kIntegers, DType::U8, {ceil_div(k, kInt4Group), kInt4Lines, n})) &&
                  is_constant(kRowBias, DType::F32, {n}) && is_constant(kScales, DType::F32, {n}) &&
                  is_constant(kGains, DType::F32, {k}) && is_constant(kOffsets, DType::F32, {k}),
              "the constants of IntegerLinear do not fit one another");
  unify(graph, result.dims.back(), k);
  result.dims.back() = n;
  check_epilogue(graph, node, result);
  return {result};
}

Tensor from_four_bits(const TensorView& packed, int64_t depth) {
  const int64_t n = packed.shape[2];
  Tensor weights(DType::I8, {depth, n});
  int8_t* next = weights.mutable_values<int8_t>().data();
  for (int64_t k = 0; k < depth; ++k) {
    const uint8_t* group = packed.values<uint8_t>().data() + k / kInt4Group * kInt4Lines * n;
    const uint8_t* pairs = group + k % kInt4Group / 2 * n;
    const uint8_t* multipliers = group + (kInt4Lines - 1) * n;
    for (int64_t column = 0; column < n; ++column)
      *next++ = static_cast<int8_t>(((pairs[column] >> k % 2 * 4 & 15) - 8) * multipliers[column]);
  }
  return weights;
}

void evaluate_integer_linear(const Node& node, const OpCall& call) {
  const auto floats = [&](int input) { return call.inputs[input].values<float>(); };
  const int64_t depth = std::ssize(floats(kGains));
  const int64_t n = std::ssize(floats(kScales));
  const TensorView& stored = call.inputs[kIntegers];
  const Tensor unpacked = stored.dtype == DType::U8 ? from_four_bits(stored, depth) : Tensor();
  const auto weights = (stored.dtype == DType::U8 ? unpacked.view() : stored).values<int8_t>();
  const auto gains = floats(kGains);
  const auto offsets = floats(kOffsets);

  float* next = call.outputs[0].values<float>().data();
  std::vector<float> y(depth);
  const Tensor windows = has_window(node) ? unfolded(node, call) : Tensor();
  for (auto x = has_window(node) ? windows.values<float>() : floats(kRow); !x.empty();
       x = x.subspan(depth)) {
    float peak = 0;
    for (int64_t k = 0; k < depth; ++k) {
      y[k] = math::fma(x[k], gains[k], offsets[k]);
      peak = math::maximum(peak, math::abs(y[k]));
    }
    const RowGrid grid = row_grid(peak, node.get<int64_t>("per_row") != 0);
    std::vector<int32_t> sums(n);
    for (int64_t k = 0; k < depth; ++k) {
      const int level = on_grid(y[k], grid);
      for (int64_t column = 0; column < n; ++column)
        sums[column] += level * weights[k * n + column];
    }
    for (int64_t column = 0; column < n; ++column) {
      *next++ = math::fma(static_cast<float>(sums[column]) * grid.step, floats(kScales)[column],
                          floats(kRowBias)[column]);
    }
  }
  apply_epilogue(node, call);
}

}  // namespace

const OpDef kIntegerLinear{"IntegerLinear", infer_integer_linear, evaluate_integer_linear,
                           carry_linear_axis};

ValueId add_integer_linear(Graph& graph, ValueId x, const IntegerConstants& constants) {
  Node node{"IntegerLinear", {x}, {{"per_row", int64_t{constants.per_row}}}};
  for (const Tensor& tensor :
       {constants.weights, constants.bias, constants.scales, constants.gains, constants.offsets})
    node.inputs.push_back(graph.add_constant(tensor));
  return add_node(graph, std::move(node))[0];
}

IntegerConstants integer_constants(const Graph& graph, const Node& node) {
  const auto at = [&](int input) { return *graph.constant(node.inputs[input]); };
  const Tensor stored = at(kIntegers);
  const int64_t depth = at(kGains).shape()[0];
  return {stored.dtype() == DType::U8 ? from_four_bits(stored.view(), depth) : stored,
          at(kRowBias),
          at(kScales),
          at(kGains),
          at(kOffsets),
          node.get<int64_t>("per_row") != 0};
}

}  // namespace tael
