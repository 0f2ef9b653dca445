#include <algorithm>

#include "backends/cpu/integer_product.h"
#include "backends/cpu/kernels.h"
#include "backends/cpu/panel_kernel.h"
#include "backends/cpu/window_reader.h"
#include "base/arithmetic.h"
#include "ops/integer_linear.h"

namespace tael::cpu {
namespace {

int64_t level_stride(int64_t depth, const IntegerOps& ops) {
  return narrow_row_stride(ceil_div(depth, ops.group));
}

bool is_uniform(const Tensor& line) {
  const auto values = line.values<float>();
  return std::ranges::count(values, values[0]) == std::ssize(values);
}

// The weights, with zeros after each segment of a window up to a whole group. Nothing if the
// segments are of whole groups already, which those of an image's three colours are not.
std::optional<NarrowMatrix> with_whole_segments(const Node& node, const Tensor& weights,
                                                int group) {
  if (!has_window(node)) return std::nullopt;
  const int64_t segments = segment_count(window_of(node));
  const int64_t length = weights.shape()[0] / segments;
  if (length % group == 0) return std::nullopt;
  const int64_t columns = weights.shape()[1];
  const int64_t whole = round_up(length, group);
  Tensor padded(DType::I8, {segments * whole, columns});
  for (int64_t segment = 0; segment < segments; ++segment) {
    std::ranges::copy(
        weights.values<int8_t>().subspan(segment * length * columns, length * columns),
        padded.mutable_values<int8_t>().begin() + segment * whole * columns);
  }
  return NarrowMatrix(padded, group);
}

// A block is prepared as the levels of all its rows, and then their steps.
class IntegerKernel final : public PanelKernel {
 public:
  IntegerKernel(const Graph& graph, const Node& node, const IntegerConstants& constants, Isa isa,
                const IntegerOps& ops)
      : PanelKernel(graph, node, isa, {"int8 product", ops.name}, constants.weights.shape()[0],
                    level_stride(constants.weights.shape()[0], ops) + sizeof(float)),
        ops_(ops),
        row_length_(constants.weights.shape()[0]),
        weights_(constants.weights, ops_.group),
        stride_(level_stride(row_length_, ops_)),
        per_row_(constants.per_row),
        has_one_grid_(!per_row_ && is_uniform(constants.gains) && is_uniform(constants.offsets)),
        window_weights_(has_one_grid_ ? with_whole_segments(node, constants.weights, ops_.group)
                                      : std::nullopt),
        gains_(Buffer::copy_of(constants.gains.buffer().bytes())),
        offsets_(Buffer::copy_of(constants.offsets.buffer().bytes())),
        scales_(padded_line(constants.scales)),
        bias_(padded_line(constants.bias)),
        column_sums_(Buffer::allocate(weights_.padded_columns() * sizeof(int32_t))) {
    const int64_t columns = constants.weights.shape()[1];
    const int8_t* row = constants.weights.values<int8_t>().data();
    int32_t* __restrict sums = column_sums_.as<int32_t>();
    for (int64_t k = 0; k < row_length_; ++k, row += columns) {
      for (int64_t column = 0; column < columns; ++column) sums[column] += row[column];
    }
  }

  int64_t packed_bytes() const override {
    return weights_.bytes() + (window_weights_ ? window_weights_->bytes() : 0) +
           static_cast<int64_t>(2 * gains_.size() + 3 * scales_.size());
  }

 private:
  float* steps_of(const Block& block) const {
    return reinterpret_cast<float*>(block.prepared + block.rows * stride_);
  }

  void prepare(const Block& block, const float* x, int64_t first, int64_t count) const override {
    ops_.round_rows({x, count, row_length_, gains_.as<float>(), offsets_.as<float>(), per_row_,
                     block.prepared + first * stride_, stride_, steps_of(block) + first});
  }

  bool prepare_covered(const Block& block, int64_t count) const override {
    if (!has_one_grid_) return false;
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
    const NarrowMatrix& weights =
        block.windows != nullptr && window_weights_ ? *window_weights_ : weights_;
    ops_.multiply({block.rows, weights.width_from(column), weights.groups(), block.prepared,
                   stride_, block.windows, weights.panel_from(column), bias_.as<float>() + column,
                   sums.residual, sums.residual_stride, sums.relu, sums.data, sums.stride,
                   steps_of(block), scales_.as<float>() + column,
                   column_sums_.as<int32_t>() + column});
  }

  const IntegerOps& ops_;
  int64_t row_length_;
  NarrowMatrix weights_;
  int64_t stride_;
  bool per_row_;
  bool has_one_grid_;  // An element has the same level in every window that holds it.
  std::optional<NarrowMatrix> window_weights_;  // For windows that are read in place.
  Buffer gains_;
  Buffer offsets_;
  Buffer scales_;
  Buffer bias_;
  Buffer column_sums_;
};

}  // namespace

std::unique_ptr<Kernel> make_integer_kernel(const Graph& graph, const Node& node, Isa isa) {
  const IntegerConstants constants = integer_constants(graph, node);
  return std::make_unique<IntegerKernel>(graph, node, constants, isa,
                                         integer_ops(isa, constants.weights));
}

}  // namespace tael::cpu
