#include <algorithm>

#include "backends/cpu/integer_product.h"
#include "backends/cpu/kernels.h"
#include "backends/cpu/panel_kernel.h"
#include "backends/cpu/simd_product.h"
#include "base/arithmetic.h"
#include "ops/integer_linear.h"

namespace tael::cpu {
namespace {

// An odd number of cache lines, so that the rows of a tile fall in different sets.
int64_t level_stride(int64_t depth, const IntegerOps& ops) {
  return (ceil_div(ceil_div(depth, ops.group) * 4, 64) | 1) * 64;
}

bool is_uniform(const Tensor& line) {
  const auto values = line.values<float>();
  return std::ranges::count(values, values[0]) == std::ssize(values);
}

// A block is prepared as the levels of all its rows, and then their steps.
class IntegerKernel final : public PanelKernel {
 public:
  IntegerKernel(const Graph& graph, const Node& node, const IntegerConstants& constants, Isa isa)
      : PanelKernel(graph, node, isa, {"int8 product", integer_ops(isa).name},
                    constants.weights.shape()[0],
                    level_stride(constants.weights.shape()[0], integer_ops(isa)) + sizeof(float)),
        ops_(integer_ops(isa)),
        row_length_(constants.weights.shape()[0]),
        groups_(ceil_div(row_length_, ops_.group)),
        padded_columns_(round_up(constants.weights.shape()[1], kPanelStep)),
        stride_(level_stride(row_length_, ops_)),
        per_row_(constants.per_row),
        has_one_grid_(!per_row_ && is_uniform(constants.gains) && is_uniform(constants.offsets)),
        gains_(Buffer::copy_of(constants.gains.buffer().bytes())),
        offsets_(Buffer::copy_of(constants.offsets.buffer().bytes())),
        scales_(padded(constants.scales)),
        bias_(padded(constants.bias)),
        column_sums_(Buffer::allocate(padded_columns_ * sizeof(int32_t))),
        panels_(Buffer::allocate(groups_ * ops_.group * padded_columns_)) {
    pack(constants.weights);
  }

  int64_t packed_bytes() const override {
    return static_cast<int64_t>(panels_.size() + 2 * gains_.size() + 3 * scales_.size());
  }

 private:
  Buffer padded(const Tensor& line) const {
    Buffer copy = Buffer::allocate(padded_columns_ * sizeof(float));
    std::ranges::copy(line.values<float>(), copy.as<float>());
    return copy;
  }

  int64_t width_from(int64_t column) const {
    return std::min(kPanelWidth, padded_columns_ - column);
  }
  int8_t* panel_from(int64_t column) const {
    return panels_.as<int8_t>() + column * groups_ * ops_.group;
  }

  void pack(const Tensor& weights) {
    const int64_t n = weights.shape()[1];
    const int group = ops_.group;
    for (int64_t k = 0; k < row_length_; ++k) {
      const int8_t* row = weights.values<int8_t>().data() + k * n;
      for (int64_t first = 0; first < n; first += kPanelWidth) {
        int8_t* line = panel_from(first) + k / group * width_from(first) * group + k % group;
        int32_t* sums = column_sums_.as<int32_t>() + first;
        for (int64_t c = 0; c < std::min(kPanelWidth, n - first); ++c) {
          line[c * group] = row[first + c];
          sums[c] += row[first + c];
        }
      }
    }
  }

  float* steps_of(const Block& block) const {
    return reinterpret_cast<float*>(block.prepared + block.rows * stride_);
  }

  void prepare(const Block& block, const float* x, int64_t first, int64_t count) const override {
    ops_.round_rows({x, count, row_length_, gains_.as<float>(), offsets_.as<float>(), per_row_,
                     block.prepared + first * stride_, stride_, steps_of(block) + first});
  }

  bool prepare_covered(const Block& block, int64_t count) const override {
    if (!has_one_grid_ || block.windows->length % ops_.group != 0) return false;
    // They are rounded as if they were rows, whose steps then tell whether all were finite.
    const int64_t stride = row_length_ * sizeof(int32_t) / ops_.group;
    const int64_t whole = count / row_length_;
    const auto round = [&](int64_t first, int64_t rows, int64_t depth) {
      ops_.round_rows({block.x + first * row_length_, rows, depth, gains_.as<float>(),
                       offsets_.as<float>(), false, block.prepared + first * stride, stride,
                       steps_of(block) + first});
    };
    round(0, whole, row_length_);
    round(whole, 1, count % row_length_);
    if (std::count(steps_of(block), steps_of(block) + whole + 1, 1.0F) <= whole) return false;
    std::fill_n(steps_of(block), block.rows, 1.0F);
    return true;
  }

  void multiply(const Block& block, int64_t panel, const Sums& sums) const override {
    const int64_t column = panel * kPanelWidth;
    ops_.multiply({block.rows, width_from(column), groups_, block.prepared, stride_,
                   steps_of(block), panel_from(column), column_sums_.as<int32_t>() + column,
                   scales_.as<float>() + column, bias_.as<float>() + column, sums.relu, sums.data,
                   sums.stride, sums.residual, sums.residual_stride, block.windows});
  }

  const IntegerOps& ops_;
  int64_t row_length_;
  int64_t groups_;
  int64_t padded_columns_;
  int64_t stride_;
  bool per_row_;
  bool has_one_grid_;  // An element has the same level in every window that holds it.
  Buffer gains_;
  Buffer offsets_;
  Buffer scales_;
  Buffer bias_;
  Buffer column_sums_;
  Buffer panels_;
};

}  // namespace

std::unique_ptr<Kernel> make_integer_kernel(const Graph& graph, const Node& node, Isa isa) {
  return std::make_unique<IntegerKernel>(graph, node, integer_constants(graph, node), isa);
}

}  // namespace tael::cpu
