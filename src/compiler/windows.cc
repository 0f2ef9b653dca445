#include "compiler/windows.h"

#include <algorithm>

#include "compiler/passes.h"
#include "compiler/uses.h"
#include "ops/convolution.h"
#include "ops/epilogue.h"
#include "ops/movement.h"

namespace tael {
namespace {

// Whether every element is +0.
bool is_all_zeros(Rewriter& rewriter, ValueId value) {
  if (const auto expand = rewriter.producer(value, kExpand.name))
    return is_all_zeros(rewriter, expand->inputs[0]);
  const Tensor* tensor = rewriter.graph().constant(value);
  return tensor != nullptr && std::ranges::all_of(tensor->buffer().bytes(), [](std::byte byte) {
           return byte == std::byte{0};
         });
}

// If x is a value between zeros, makes it that value and moves the window to match.
bool absorb_padding(Rewriter& rewriter, ValueId& x, Window& window) {
  const std::optional<Node> join = rewriter.producer(x, kConcat.name);
  if (!join) return false;
  const int64_t axis = join->get<int64_t>("axis");
  const auto is_content = [&](ValueId part) { return !is_all_zeros(rewriter, part); };
  if (axis == 0 || axis > std::ssize(window.axes) ||
      std::ranges::count_if(join->inputs, is_content) != 1)
    return false;
  Dim& before = window.axes[axis - 1].before;
  auto part = join->inputs.begin();
  for (; !is_content(*part); ++part) before = before + rewriter.graph().type(*part).dims[axis];
  x = *part;
  return true;
}

std::optional<ValueId> unfold_only_slice(Rewriter& rewriter, const Node& slice) {
  const std::optional<Node> unfold = rewriter.producer(slice.inputs[0], kUnfold.name);
  if (!unfold) return std::nullopt;
  Window window = window_of(*unfold);
  const int64_t along = slice.get<int64_t>("axis");
  if (along == 0 || along > std::ssize(window.axes) || slice.get<int64_t>("step") != 1)
    return std::nullopt;
  Window::Axis& axis = window.axes[along - 1];
  axis.before = axis.before - slice.get<Dims>("range")[0] * axis.stride;
  axis.count = slice.get<Dims>("range")[1];
  Node narrower = *unfold;
  set_window(narrower, window);
  return rewriter.repeat(narrower, unfold->inputs);
}

}  // namespace

std::optional<ValueId> simplify_unfold(Rewriter& rewriter, const Node& node) {
  if (node.op == kSlice.name) return unfold_only_slice(rewriter, node);
  if (node.op != kUnfold.name) return std::nullopt;
  ValueId x = node.inputs[0];
  Window window = window_of(node);
  for (bool absorbed = true; absorbed;) absorbed = absorb_padding(rewriter, x, window);

  bool is_identity = true;
  for (size_t i = 0; i < window.axes.size(); ++i)
    is_identity &= window.axes[i].is_identity(rewriter.graph().type(x).dims[i + 1]);
  if (is_identity) return x;
  if (x == node.inputs[0]) return std::nullopt;
  Node padded = node;
  set_window(padded, window);
  return rewriter.repeat(padded, {x});
}

void merge_windows(Graph& graph, FunctionRef<bool(const Node&, const Node&)> accepts) {
  const Uses uses(graph);
  for (Node& product : graph.nodes) {
    if (!is_linear(product) || has_window(product)) continue;
    const int producer = uses.producer(product.inputs[0]);
    if (producer == Uses::kNone) continue;
    const Node& unfold = graph.nodes[producer];
    if (unfold.op != kUnfold.name || !accepts(product, unfold)) continue;
    set_window(product, window_of(unfold));
    product.inputs[0] = unfold.inputs[0];
    absorb_layers(product, unfold);
  }
  remove_dead_code(graph);
}

}  // namespace tael
