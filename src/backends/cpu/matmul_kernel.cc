#include <algorithm>
#include <utility>

#include "backends/cpu/kernels.h"
#include "backends/cpu/simd_copy.h"
#include "backends/cpu/simd_lines.h"
#include "backends/cpu/simd_product.h"
#include "backends/cpu/strided_views.h"
#include "base/arithmetic.h"
#include "ops/strides.h"

namespace tael::cpu {
namespace {

constexpr int64_t kMatMulRows = 192;
constexpr int64_t kMatMulDepth = 256;
// With this many rows, it pays to bring the rows of b together.
constexpr int64_t kLeastRowsToPack = 24;

struct StridedMatrix {
  const float* data;
  int64_t row_stride;
  int64_t column_stride;

  StridedMatrix transposed() const { return {data, column_stride, row_stride}; }
  StridedMatrix from(int64_t row, int64_t column) const {
    return {data + row * row_stride + column * column_stride, row_stride, column_stride};
  }
};

// An operand's matrices, one for each of the output's.
class MatrixStack {
 public:
  MatrixStack(const KernelCall& call, const OperandView& view, const Shape& own) {
    Shape shape = call.outputs[0].shape;
    for (size_t back = 1; back <= 2; ++back) shape[shape.rank() - back] = own[own.rank() - back];
    const Strided all = view.at(call, shape);
    const size_t rank = all.shape.rank() - 2;
    // An axis of one element may be taken to have any stride.
    const auto stride = [&](size_t axis) { return all.shape[axis] == 1 ? 1 : all.strides[axis]; };
    first_ = {reinterpret_cast<const float*>(all.data), stride(rank), stride(rank + 1)};
    shape_ = Shape(std::span(all.shape.begin(), rank));
    strides_ = all.strides;
  }

  int64_t count() const { return shape_.elements(); }
  StridedMatrix at(int64_t index) const {
    return {first_.data + strided_offset(shape_, strides_, index), first_.row_stride,
            first_.column_stride};
  }

 private:
  StridedMatrix first_{};
  Shape shape_;
  Shape strides_;
};

// Two computed matrices, with any strides. Each task is a block of rows and a panel of columns.
// What the product's tiles cannot read or write where it lies goes through scratch, a block at a
// time.
class MatMulKernel final : public Kernel {
 public:
  MatMulKernel(const Node& node, int64_t run_length, Isa isa)
      : a_(node, 0),
        b_(node, 1),
        run_length_(run_length),
        depth_block_(round_up(kMatMulDepth, run_length)),
        multiply_panel_(panel_multiplier(isa)),
        copy_(matrix_copier(sizeof(float), isa)),
        isa_(isa) {}

  void run(const KernelCall& call) const override {
    const MutableTensorView& out = call.outputs[0];
    if (out.shape.elements() == 0) return;
    const MatrixStack a(call, a_, call.inputs[0].shape);
    const MatrixStack b(call, b_, call.inputs[1].shape);
    const int64_t m = out.shape[out.shape.rank() - 2];
    const int64_t n = out.shape[out.shape.rank() - 1];
    const int64_t k = call.inputs[0].shape[call.inputs[0].shape.rank() - 1];
    // Vectors run along the columns, so with very few it computes the transpose, to the same bits.
    const bool flips = 2 * n * round_up(m, kPanelStep) <= m * round_up(n, kPanelStep);
    const int64_t rows = flips ? n : m;
    const int64_t columns = flips ? m : n;
    const int64_t blocks = ceil_div(rows, kMatMulRows);
    const int64_t panels = ceil_div(columns, kPanelWidth);

    const auto work = [&](int64_t first, int64_t last, std::byte* scratch) {
      for (int64_t task = first; task < last; ++task) {
        const int64_t matrix = task / (blocks * panels);
        const int64_t row = task / panels % blocks * kMatMulRows;
        const int64_t column = task % panels * kPanelWidth;
        const StridedMatrix x = flips ? b.at(matrix).transposed() : a.at(matrix);
        const StridedMatrix w = flips ? a.at(matrix).transposed() : b.at(matrix);
        float* result = static_cast<float*>(out.data) + matrix * m * n +
                        (flips ? column * n + row : row * n + column);
        multiply({x.from(row, 0), w.from(0, column), result, n, flips,
                  std::min(kMatMulRows, rows - row), std::min(kPanelWidth, columns - column), k},
                 reinterpret_cast<float*>(scratch));
      }
    };
    const int64_t cost = std::min(rows, kMatMulRows) * k * std::min(columns, kPanelWidth);
    share_work(call, a.count() * blocks * panels, cost, scratch_bytes(), work);
  }

  std::string name() const override { return fmt::format("product, {}", isa_name(isa_)); }

  // The sums, a block of w and a block of x.
  int64_t scratch_bytes() const override {
    return (kMatMulRows * kPanelWidth + depth_block_ * (kPanelWidth + kMatMulRows)) * sizeof(float);
  }

 private:
  struct Task {
    StridedMatrix x;
    StridedMatrix w;
    float* out;
    int64_t out_stride;
    bool out_is_transposed;
    int64_t rows;
    int64_t columns;
    int64_t depth;
  };

  void multiply(const Task& task, float* scratch) const {
    const int64_t width = round_up(task.columns, kPanelStep);
    const bool writes_in_place =
        width == task.columns && (!task.out_is_transposed || task.out_stride == 1);
    const bool packs_w = width != task.columns || task.w.column_stride != 1 ||
                         (task.rows >= kLeastRowsToPack && task.w.row_stride > kPanelWidth);
    float* packed_w = scratch + kMatMulRows * kPanelWidth;
    float* packed_x = packed_w + depth_block_ * kPanelWidth;
    PanelProduct product{.rows = task.rows,
                         .width = width,
                         .run_length = run_length_,
                         .sums = writes_in_place ? task.out : scratch,
                         .sums_stride = writes_in_place ? task.out_stride : width};
    for (int64_t done = 0; done == 0 || done < task.depth; done += depth_block_) {
      product.depth = std::min(depth_block_, task.depth - done);
      product.resume = done > 0;
      const StridedMatrix x = task.x.from(0, done);
      product.x = x.column_stride == 1 ? x.data : packed_x;
      product.x_stride = x.column_stride == 1 ? x.row_stride : product.depth;
      if (x.column_stride != 1) copy(x, task.rows, product.depth, packed_x, product.depth);
      const StridedMatrix w = task.w.from(done, 0);
      product.w = w.data;
      product.w_stride = w.row_stride;
      if (packs_w) pack(w, task.columns, packed_w, product);
      multiply_panel_(product);
    }
    if (writes_in_place) return;
    const StridedMatrix sums{scratch, width, 1};
    if (task.out_is_transposed)
      copy(sums.transposed(), task.columns, task.rows, task.out, task.out_stride);
    else
      copy(sums, task.rows, task.columns, task.out, task.out_stride);
  }

  // Copies a block of w into strips, and points the product at them.
  void pack(const StridedMatrix& w, int64_t columns, float* strips, PanelProduct& product) const {
    const int64_t width = std::min(strip_width(isa_), product.width);
    for (int64_t column = 0; column < columns; column += width) {
      float* strip = strips + column * product.depth;
      // Stale denormals in the padding would be slow.
      if (column + width > columns) std::fill_n(strip, product.depth * width, 0.0F);
      copy(w.from(0, column), product.depth, std::min(width, columns - column), strip, width);
    }
    product.w = strips;
    product.w_stride = width;
    product.strip_stride = product.depth * kPanelStep;
  }

  void copy(const StridedMatrix& from, int64_t rows, int64_t columns, float* to,
            int64_t to_stride) const {
    copy_({from.data, from.row_stride, from.column_stride, to, to_stride, rows, columns});
  }

  OperandView a_;
  OperandView b_;
  int64_t run_length_;
  int64_t depth_block_;
  MultiplyPanel multiply_panel_;
  CopyMatrix copy_;
  Isa isa_;
};

// Float64 operands are always dense. Each task is a few rows of one matrix.
class DoubleMatMulKernel final : public Kernel {
 public:
  explicit DoubleMatMulKernel(Isa isa) : isa_(isa) {}

  void run(const KernelCall& call) const override {
    constexpr int64_t kRowsInTask = 32;
    const Shape& shape = call.outputs[0].shape;
    if (shape.elements() == 0) return;
    const auto stack_of = [](const Shape& whole) {
      return Shape(std::span(whole.begin(), whole.rank() - 2));
    };
    const Shape stack = stack_of(shape);
    const auto rank = static_cast<int>(stack.rank());
    const Shape a_strides = broadcast_strides(stack_of(call.inputs[0].shape), rank);
    const Shape b_strides = broadcast_strides(stack_of(call.inputs[1].shape), rank);
    const auto* a = static_cast<const double*>(call.inputs[0].data);
    const auto* b = static_cast<const double*>(call.inputs[1].data);
    auto* out = static_cast<double*>(call.outputs[0].data);
    const int64_t m = shape[rank];
    const int64_t n = shape[rank + 1];
    const int64_t k = call.inputs[0].shape[call.inputs[0].shape.rank() - 1];
    const int64_t blocks = ceil_div(m, kRowsInTask);
    const auto work = [&](int64_t first, int64_t last, std::byte*) {
      for (int64_t task = first; task < last; ++task) {
        const int64_t matrix = task / blocks;
        const int64_t row = task % blocks * kRowsInTask;
        line_ops(isa_).multiply_doubles(
            {a + (strided_offset(stack, a_strides, matrix) * m + row) * k,
             b + strided_offset(stack, b_strides, matrix) * k * n, out + (matrix * m + row) * n,
             std::min(kRowsInTask, m - row), k, n, call.run_length});
      }
    };
    share_work(call, stack.elements() * blocks, 4 * std::min(m, kRowsInTask) * k * n, 0, work);
  }

  std::string name() const override { return fmt::format("float64 product, {}", isa_name(isa_)); }

 private:
  Isa isa_;
};

}  // namespace

std::unique_ptr<Kernel> make_matmul_kernel(const Graph& graph, const Node& node, Isa isa) {
  if (graph.type(node.inputs[0]).dtype == DType::F64)
    return std::make_unique<DoubleMatMulKernel>(isa);
  return std::make_unique<MatMulKernel>(node, graph.run_length, isa);
}

}  // namespace tael::cpu
