// Kernels for the float32 operators that work along one axis.

#include "backends/cpu/kernels.h"
#include "backends/cpu/simd_rows.h"
#include "ops/accumulate.h"

namespace tael::cpu {
namespace {

// Calls visit(call, split, x, y) for ranges of the outer positions around the axis. `split.outer`
// is the range's length, and x and y point at its input and output.
template <class Visit>
class LineKernel final : public Kernel {
 public:
  LineKernel(std::string name, int axis, Visit visit)
      : name_(std::move(name)), axis_(axis), visit_(visit) {}

  void run(const KernelCall& call) const override {
    const AxisSplit split = split_at(call.inputs[0].shape, axis_);
    const int64_t x_step = split.extent * split.inner;
    const int64_t y_step = call.outputs[0].shape[axis_] * split.inner;
    const auto* x = static_cast<const float*>(call.inputs[0].data);
    auto* y = static_cast<float*>(call.outputs[0].data);
    share_work(call, split.outer, 16 * x_step, 0, [&](int64_t first, int64_t last, std::byte*) {
      visit_(call, {last - first, split.extent, split.inner}, x + first * x_step,
             y + first * y_step);
    });
  }

  std::string name() const override { return name_; }

 private:
  std::string name_;
  int axis_;
  Visit visit_;
};

int last_axis(const Graph& graph, const Node& node) {
  return graph.type(node.inputs[0]).rank() - 1;
}

template <class Visit>
std::unique_ptr<Kernel> line_kernel(const Graph& graph, const Node& node, std::string_view name,
                                    Isa isa, int axis, Visit visit) {
  if (graph.type(node.inputs[0]).dtype != DType::F32) return nullptr;
  return std::make_unique<LineKernel<Visit>>(fmt::format("{}, {}", name, isa_name(isa)), axis,
                                             visit);
}

}  // namespace

std::unique_ptr<Kernel> make_softmax_kernel(const Graph& graph, const Node& node, Isa isa) {
  const auto softmax = row_ops(isa).softmax;
  return line_kernel(graph, node, "softmax", isa, last_axis(graph, node),
                     [=](const KernelCall&, const AxisSplit& split, const float* x, float* y) {
                       softmax({x, split.outer, split.extent}, y);
                     });
}

std::unique_ptr<Kernel> make_layer_norm_kernel(const Graph& graph, const Node& node, Isa isa) {
  const auto layer_norm = row_ops(isa).layer_norm;
  const auto epsilon = static_cast<float>(node.get<double>("epsilon"));
  return line_kernel(graph, node, "layer norm", isa, last_axis(graph, node),
                     [=](const KernelCall& call, const AxisSplit& split, const float* x, float* y) {
                       layer_norm({x, split.outer, split.extent},
                                  static_cast<const float*>(call.inputs[1].data),
                                  static_cast<const float*>(call.inputs[2].data), epsilon, y);
                     });
}

std::unique_ptr<Kernel> make_accumulate_kernel(const Graph& graph, const Node& node, Isa isa) {
  const auto accumulate = row_ops(isa).accumulate_columns;
  const Reduction reduction = reduction_of(node);
  return line_kernel(graph, node, "running total", isa, static_cast<int>(node.get<int64_t>("axis")),
                     [=](const KernelCall&, const AxisSplit& split, const float* x, float* y) {
                       // Along the last axis, each element must wait for the one before.
                       if (split.inner == 1 && reduction == Reduction::Sum)
                         return accumulate_lines<float, math::add<float>>(split, x, y, 0);
                       const int64_t block = split.extent * split.inner;
                       for (int64_t at = 0; at < split.outer * block; at += block)
                         accumulate({x + at, split.extent, split.inner}, reduction, y + at);
                     });
}

std::unique_ptr<Kernel> make_reduce_kernel(const Graph& graph, const Node& node, Isa isa) {
  constexpr std::string_view kNames[] = {"sum", "mean", "product", "minimum", "maximum"};
  const Reduction reduction = reduction_of(node);
  const int axis = static_cast<int>(node.get<int64_t>("axis"));
  // A product is one chain along any axis.
  const bool along_last = axis == last_axis(graph, node) && reduction != Reduction::Product;
  const RowOps* ops = &row_ops(isa);
  return line_kernel(graph, node, kNames[static_cast<int>(reduction)], isa, axis,
                     [=](const KernelCall&, const AxisSplit& split, const float* x, float* y) {
                       if (along_last)
                         return ops->reduce_each({x, split.outer, split.extent}, reduction, y);
                       for (int64_t outer = 0; outer < split.outer; ++outer) {
                         ops->reduce_columns(
                             {x + outer * split.extent * split.inner, split.extent, split.inner},
                             reduction, y + outer * split.inner);
                       }
                     });
}

}  // namespace tael::cpu
