#include <algorithm>

#include "backends/cpu/kernels.h"
#include "backends/cpu/packed_matrix.h"
#include "ops/strides.h"

namespace tael::cpu {
namespace {

constexpr int64_t kBlockRows = 96;

// Two computed matrices. Whole steps of columns are read where they lie; the last few go through
// scratch, one run at a time.
class MatMulKernel final : public Kernel {
 public:
  MatMulKernel(int64_t run_length, Isa isa)
      : run_length_(run_length), multiply_panel_(panel_multiplier(isa)), isa_(isa) {}

  void run(const KernelCall& call) const override {
    const TensorView& a = call.inputs[0];
    const TensorView& b = call.inputs[1];
    const MutableTensorView& out = call.outputs[0];
    const auto leading = [](const Shape& shape) {
      return Shape(std::span(shape.begin(), shape.rank() - 2));
    };
    const Shape stack = leading(out.shape);
    const int rank = static_cast<int>(stack.rank());
    const Shape a_strides = broadcast_strides(leading(a.shape), rank);
    const Shape b_strides = broadcast_strides(leading(b.shape), rank);
    const int64_t m = out.shape[rank];
    const int64_t n = out.shape[rank + 1];
    const int64_t k = a.shape[a.shape.rank() - 1];

    const int64_t blocks = ceil_div(m, kBlockRows);
    share_work(call, stack.elements() * blocks, std::min(m, kBlockRows) * k * n, scratch_bytes(),
               [&](int64_t first, int64_t last, std::byte* scratch) {
                 for (int64_t task = first; task < last; ++task) {
                   const int64_t matrix = task / blocks;
                   const int64_t row = task % blocks * kBlockRows;
                   multiply({.rows = std::min(kBlockRows, m - row),
                             .width = n,
                             .depth = k,
                             .run_length = run_length_,
                             .x = static_cast<const float*>(a.data) +
                                  (strided_offset(stack, a_strides, matrix) * m + row) * k,
                             .x_stride = k,
                             .w = static_cast<const float*>(b.data) +
                                  strided_offset(stack, b_strides, matrix) * k * n,
                             .w_stride = n,
                             .sums = static_cast<float*>(out.data) + (matrix * m + row) * n,
                             .sums_stride = n},
                            reinterpret_cast<float*>(scratch));
                 }
               });
  }

  std::string name() const override { return fmt::format("product, {}", isa_name(isa_)); }
  int64_t scratch_bytes() const override {
    return (kBlockRows + run_length_) * kPanelStep * sizeof(float);
  }

 private:
  // Takes any width.
  void multiply(PanelProduct product, float* scratch) const {
    int64_t columns_left = product.width;
    while (columns_left >= kPanelStep) {
      product.width = std::min(kPanelWidth, columns_left - columns_left % kPanelStep);
      multiply_panel_(product);
      product.w += product.width;
      product.sums += product.width;
      columns_left -= product.width;
    }
    if (columns_left == 0) return;

    float* padded_w = scratch + kBlockRows * kPanelStep;
    std::fill_n(padded_w, run_length_ * kPanelStep, 0.0f);  // Stale denormals would be slow.
    PanelProduct edge = product;
    edge.width = edge.w_stride = edge.sums_stride = kPanelStep;
    edge.w = padded_w;
    edge.sums = scratch;
    for (int64_t done = 0; done == 0 || done < product.depth; done += run_length_) {
      edge.depth = std::min(run_length_, product.depth - done);
      edge.x = product.x + done;
      edge.resume = done > 0;
      copy_rows(product.w + done * product.w_stride, product.w_stride, padded_w, kPanelStep,
                edge.depth, columns_left);
      multiply_panel_(edge);
    }
    copy_rows(scratch, kPanelStep, product.sums, product.sums_stride, product.rows, columns_left);
  }

  int64_t run_length_;
  MultiplyPanel multiply_panel_;
  Isa isa_;
};

}  // namespace

std::unique_ptr<Kernel> make_matmul_kernel(const Graph& graph, const Node& node, Isa isa) {
  if (graph.type(node.inputs[0]).dtype != DType::F32) return nullptr;
  return std::make_unique<MatMulKernel>(graph.run_length, isa);
}

}  // namespace tael::cpu
