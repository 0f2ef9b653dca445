#include "backends/cuda/codegen/window_code.h"

#include <algorithm>

#include "backends/cuda/codegen/rounding.h"
#include "backends/cuda/codegen/source_text.h"
#include "base/strings.h"
#include "ops/convolution.h"
#include "ops/matmul.h"

namespace tael::cuda {
namespace {

constexpr int64_t kLongestStride = 1 << 20;
constexpr int64_t kMostTapsInAMask = 31;
constexpr int64_t kMostUnrolledTaps = 25;

bool supports_window(const Graph& /*graph*/, const Node& node) {
  const Window window = window_of(node);
  return !window.axes.empty() && std::ranges::all_of(window.axes, [](const Window::Axis& axis) {
    return std::max(axis.stride, axis.dilation) <= kLongestStride;
  });
}

// The node's Windows of kernels/windows.cuh.
std::string windows_text(KernelWriter& writer, const Node& node) {
  writer.include("windows.cuh");
  const Dims& dims = writer.graph().type(node.inputs[0]).dims;
  std::vector<std::string> axes;
  for (const Window::Axis& axis : window_of(node).axes) {
    const std::string before = writer.extent(axis.before);
    const std::string extent = writer.extent(dims[axes.size() + 1]);
    axes.push_back(fmt::format("{{{}, {}, {}, {}, {}, {}}}", axis.size, axis.stride, axis.dilation,
                               before, extent, writer.extent(axis.count)));
  }
  return fmt::format("Windows<{}>{{{}, {{{}}}}}", axes.size(), writer.extent(dims.back()),
                     join(axes));
}

std::string unfold_element(KernelWriter& writer, const Node& node) {
  const TensorType& type = writer.graph().type(node.outputs[0]);
  const std::string read = writer.reader(node.inputs[0]);
  const std::string windows = windows_text(writer, node);
  return fmt::format(
      "const auto windows = {0};\nconst Index k = i % {1};\n"
      "return windows.at_tap(i / {1}, k / windows.channels, k % windows.channels, {3},\n"
      "    [](auto x) {{ return x; }}, {2});",
      windows, writer.extent(type.dims.back()), literal_text(type.dtype, padding_level(node)),
      read);
}

// Statements that take `total` from `start` through each tap that is inside. `next` is its new
// value, in terms of `x`, `tap` and `channel`.
std::string fold_taps(KernelWriter& writer, const Node& node, std::string_view start,
                      std::string_view next) {
  const int64_t taps = window_of(node).taps();
  const std::string read = writer.reader(node.inputs[0]);
  // Written so, the compiler sees that four neighbours have one window, and joins their loads.
  const Dim& channels = writer.graph().type(node.inputs[0]).dims.back();
  const int neighbours = channels.is_constant() && channels.constant() % 4 == 0 ? 4 : 1;
  return fmt::format(
      "const auto windows = {};\nconst Index own = i % {};\n"
      "const Index first = (i - own) % windows.channels;\n"
      "[[maybe_unused]] const Index channel = first + own;\n{} total = {};\n"
      "#pragma unroll {}\nfor (unsigned tap = 0; tap < {}; ++tap) {{\n"
      "  total = windows.at_tap((i - own) / windows.channels, tap, first,\n"
      "      [&](Index at) {{ return {}(at + own); }}, [&](auto x) {{ return {}; }}, total);\n}}\n",
      windows_text(writer, node), neighbours, type_text(writer.graph().type(node.inputs[0]).dtype),
      start, std::min(taps, kMostUnrolledTaps), taps, read, next);
}

std::string pool_element(KernelWriter& writer, const Node& node) {
  const Reduction reduction = reduction_of(node);
  return fold_taps(
             writer, node, identity_text(writer.graph().type(node.inputs[0]).dtype, reduction),
             reduction == Reduction::Sum ? "math::add(total, x)" : "math::maximum(total, x)") +
         "return total;";
}

std::string depthwise_element(KernelWriter& writer, const Node& node) {
  const Graph& graph = writer.graph();
  const std::string next = fmt::format("math::fma(x, {}(tap * windows.channels + channel), total)",
                                       writer.reader(node.inputs[1]));
  std::string text = fold_taps(writer, node, "0", next);
  text += fmt::format("total += {}(channel);\n", writer.reader(node.inputs[2]));
  const Formula* epilogue = epilogue_of(node);
  if (epilogue == nullptr) return text + "return total;";
  std::vector<std::string> inputs{"total"};
  for (const ValueId extra : std::span(node.inputs).subspan(kLinearFirstExtra)) {
    inputs.push_back(fmt::format("{}({})", writer.reader(extra),
                                 is_per_column(graph, node, extra) ? "channel" : "i"));
  }
  return text + formula_text(*epilogue, inputs);
}

int64_t taps_cost(const Graph& /*graph*/, const Node& node) { return 8 * window_of(node).taps(); }

}  // namespace

bool is_copied_in_place(const Graph& graph, const Node& node) {
  if (node.op != kUnfold.name || !supports_window(graph, node)) return false;
  int64_t taps = 0;
  for (const Window::Axis& axis : window_of(node).axes) taps += axis.size;
  const TensorType& x = graph.type(node.inputs[0]);
  const bool is_in_units = (is_half(x.dtype) || x.dtype == DType::I8) &&
                           x.dims.back().is_constant() &&
                           byte_size(x.dtype, {x.dims.back().constant()}) % 16 == 0;
  return taps <= kMostTapsInAMask && (x.dtype == DType::F32 || is_in_units);
}

bool has_window_rows(const KernelWriter& writer, ValueId value) {
  const Node* node = writer.setting().schedule.inlined(value);
  return !writer.whole_model() && node != nullptr && is_copied_in_place(writer.graph(), *node);
}

std::string write_window_rows(KernelWriter& writer, ValueId value) {
  const Node* node = writer.setting().schedule.inlined(value);
  const std::string memory = writer.dense(node->inputs[0]);
  return fmt::format("WindowRows<{}, {}>{{{}, {}}}", window_of(*node).axes.size(),
                     padding_level(*node), memory, windows_text(writer, *node));
}

const Operator kUnfoldCode{.name = "Unfold",
                           .is_supported = supports_window,
                           .access = always<Access::Stored>,
                           .element = unfold_element};
const Operator kPoolCode{.name = "Pool",
                         .is_supported = supports_window,
                         .access = always<Access::Partly>,
                         .element = pool_element,
                         .element_cost = taps_cost};
const Operator kDepthwiseCode{.name = "Depthwise",
                              .heavy = true,
                              .is_supported = supports_window,
                              .access = always<Access::Partly>,
                              .element = depthwise_element,
                              .element_cost = taps_cost};

}  // namespace tael::cuda
