#include "ops/convolution.h"

#include <algorithm>
#include <limits>

#include "ops/epilogue.h"
#include "ops/matmul.h"
#include "ops/scalar_math.h"

namespace tael {
namespace {

std::vector<TensorType> infer_unfold(Graph& graph, const Node& node) {
  expect_inputs(node, 1);
  check_model(graph.type(node.inputs[0]).dtype != DType::String, "strings have no windows");
  return {unfolded_type(graph, node)};
}

void unfold_into(const WindowGrid& grid, const TensorView& x, void* result) {
  const int64_t bytes = grid.channels() * element_size(x.dtype);
  auto* next = static_cast<std::byte*>(result);
  for (int64_t window = 0; bytes > 0 && window < grid.windows(); ++window) {
    for (int64_t tap = 0; tap < grid.taps(); ++tap) {
      const std::optional<int64_t> line = grid.line_at(window, tap);
      next = line ? std::copy_n(static_cast<const std::byte*>(x.data) + *line * bytes, bytes, next)
                  : std::fill_n(next, bytes, std::byte{0});
    }
  }
}

void evaluate_unfold(const Node& node, const OpCall& call) {
  unfold_into({node, call.inputs[0].shape, call.symbols}, call.inputs[0], call.outputs[0].data);
}

// Each output starts at `start`, and becomes combine(output, x, tap, channel) for each tap inside.
template <class T, class Combine>
void fold_windows(const Node& node, const OpCall& call, T start, Combine combine) {
  const WindowGrid grid(node, call.inputs[0].shape, call.symbols);
  const int64_t channels = grid.channels();
  const auto x = call.inputs[0].values<T>();
  const auto result = call.outputs[0].values<T>();
  std::ranges::fill(result, start);
  for (int64_t window = 0; channels > 0 && window < grid.windows(); ++window) {
    for (int64_t tap = 0; tap < grid.taps(); ++tap) {
      const std::optional<int64_t> line = grid.line_at(window, tap);
      for (int64_t channel = 0; line && channel < channels; ++channel) {
        T& total = result[window * channels + channel];
        total = combine(total, x[*line * channels + channel], tap, channel);
      }
    }
  }
}

std::vector<TensorType> infer_pool(Graph& graph, const Node& node) {
  expect_inputs(node, 1);
  const TensorType type = windowed_type(graph, node);
  if (!is_float(type.dtype) && !is_integer(type.dtype))
    fail(ErrorCode::Unsupported, "pooling does not take {}", dtype_name(type.dtype));
  check_model(reduction_of(node) == Reduction::Sum || reduction_of(node) == Reduction::Max,
              "pooling takes a sum or a maximum");
  return {type};
}

void evaluate_pool(const Node& node, const OpCall& call) {
  const bool sums = reduction_of(node) == Reduction::Sum;
  visit_number(call.inputs[0].dtype, [&]<class T>(T) {
    if constexpr (!std::is_same_v<T, bool>) {
      using Limits = std::numeric_limits<T>;
      const T lowest = Limits::has_infinity ? -Limits::infinity() : Limits::min();
      fold_windows<T>(node, call, sums ? T(0) : lowest, [&](T total, T x, int64_t, int64_t) {
        return sums ? math::add(total, x) : math::maximum(total, x);
      });
    }
  });
}

std::optional<int> carry_pooled_axis(const Graph& graph, const Node& node, int input, int axis,
                                     int output) {
  const bool is_channel = axis + 1 == graph.type(node.inputs[0]).rank();
  return is_channel ? axis : carry_window_axis(graph, node, input, axis, output);
}

std::vector<TensorType> infer_depthwise(Graph& graph, const Node& node) {
  check_model(node.inputs.size() >= kLinearFirstExtra,
              "Depthwise takes an input, weights and a bias");
  TensorType result = windowed_type(graph, node);
  const TensorType& bias = graph.type(node.inputs[2]);
  check_model(result.dtype == DType::F32 && bias.dtype == DType::F32 && bias.rank() == 1 &&
                  bias.dims[0].is_constant() &&
                  graph.type(node.inputs[1]) ==
                      TensorType{DType::F32, {window_of(node).taps(), bias.dims[0]}},
              "Depthwise takes float32, with weights [taps, channels] and a bias [channels]");
  result.dims.back() = unify(graph, result.dims.back(), bias.dims[0]);
  check_epilogue(graph, node, result);
  return {result};
}

void evaluate_depthwise(const Node& node, const OpCall& call) {
  const auto weights = call.inputs[1].values<float>();
  const auto bias = call.inputs[2].values<float>();
  fold_windows<float>(node, call, 0, [&](float sum, float x, int64_t tap, int64_t channel) {
    return math::fma(x, weights[tap * bias.size() + channel], sum);
  });
  const auto sums = call.outputs[0].values<float>();
  for (size_t at = 0; at < sums.size(); ++at) sums[at] += bias[at % bias.size()];
  apply_epilogue(node, call);
}

ValueId add_with_window(Graph& graph, Node node, const Window& window) {
  set_window(node, window);
  return add_node(graph, std::move(node))[0];
}

}  // namespace

const OpDef kUnfold{"Unfold", infer_unfold, evaluate_unfold, carry_window_axis};
const OpDef kPool{"Pool", infer_pool, evaluate_pool, carry_pooled_axis};
const OpDef kDepthwise{"Depthwise", infer_depthwise, evaluate_depthwise, carry_linear_axis};

ValueId add_unfold(Graph& graph, ValueId x, const Window& window) {
  return add_with_window(graph, {"Unfold", {x}}, window);
}

ValueId add_pool(Graph& graph, ValueId x, const Window& window, Reduction reduction) {
  return add_with_window(graph, {"Pool", {x}, {{"reduction", static_cast<int64_t>(reduction)}}},
                         window);
}

ValueId add_depthwise(Graph& graph, ValueId x, ValueId weights, ValueId bias,
                      const Window& window) {
  return add_with_window(graph, {"Depthwise", {x, weights, bias}}, window);
}

Tensor unfolded(const Node& node, const OpCall& call) {
  const TensorView& x = call.inputs[0];
  const WindowGrid grid(node, x.shape, call.symbols);
  Tensor result(x.dtype, {grid.windows(), grid.taps() * grid.channels()});
  unfold_into(grid, x, result.mutable_view().data);
  return result;
}

}  // namespace tael
