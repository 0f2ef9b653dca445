// Kernels for the float32 operators that work along one axis.

#include <algorithm>

#include "backends/cpu/kernels.h"
#include "backends/cpu/simd_lines.h"
#include "ops/reduce.h"

namespace tael::cpu {
namespace {

// Calls visit(call, split, x, y) for each of the outer positions around the axis, where x and y
// point at that position's input and output.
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
      for (int64_t outer = first; outer < last; ++outer)
        visit_(call, split, x + outer * x_step, y + outer * y_step);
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
  const auto softmax = line_ops(isa).softmax;
  return line_kernel(graph, node, "softmax", isa, last_axis(graph, node),
                     [=](const KernelCall&, const AxisSplit& split, const float* x, float* y) {
                       softmax(x, y, split.extent);
                     });
}

std::unique_ptr<Kernel> make_layer_norm_kernel(const Graph& graph, const Node& node, Isa isa) {
  const auto layer_norm = line_ops(isa).layer_norm;
  const auto epsilon = static_cast<float>(node.get<double>("epsilon"));
  return line_kernel(graph, node, "layer norm", isa, last_axis(graph, node),
                     [=](const KernelCall& call, const AxisSplit& split, const float* x, float* y) {
                       layer_norm(x, y, split.extent,
                                  static_cast<const float*>(call.inputs[1].data),
                                  static_cast<const float*>(call.inputs[2].data), epsilon);
                     });
}

std::unique_ptr<Kernel> make_reduce_kernel(const Graph& graph, const Node& node, Isa isa) {
  const bool mean = reduction_of(node) == Reduction::Mean;
  if (!mean && reduction_of(node) != Reduction::Sum) return nullptr;
  const int axis = static_cast<int>(node.get<int64_t>("axis"));
  const bool along_last = axis == last_axis(graph, node);
  const LineOps* ops = &line_ops(isa);
  return line_kernel(graph, node, mean ? "mean" : "sum", isa, axis,
                     [=](const KernelCall&, const AxisSplit& split, const float* x, float* y) {
                       if (along_last) {
                         *y = ops->sum(x, split.extent);
                       } else {
                         ops->sum_lines(x, split.extent, split.inner, y);
                       }
                       for (int64_t i = 0; mean && i < split.inner; ++i)
                         y[i] /= static_cast<float>(split.extent);
                     });
}

}  // namespace tael::cpu
