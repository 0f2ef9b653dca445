#include <algorithm>

#include "backends/cpu/kernels.h"
#include "backends/cpu/packed_matrix.h"
#include "backends/cpu/panel_kernel.h"
#include "backends/cpu/simd_lines.h"
#include "engine/tuning.h"
#include "ops/matmul.h"

namespace tael::cpu {
namespace {

constexpr int64_t kDepthBlocks[] = {kDefaultDepthBlock, 128, 512, 1024};

// FP16, and BF16 where BfloatKernel does not take it, round the weights and the rows, and compute
// in FP32.
class LinearKernel final : public PanelKernel {
 public:
  LinearKernel(const Graph& graph, const Node& node, const Tensor& weights, Isa isa)
      : PanelKernel(graph, node, isa, kind_of(weights.dtype(), isa), weights.shape()[0],
                    is_half(weights.dtype()) ? weights.shape()[0] * sizeof(float) : 0),
        depth_block_(tuned_number(graph, question("depth of a block"), kDepthBlocks)),
        weights_(widened(weights), isa, graph.run_length, depth_block_),
        bias_(padded_line(*graph.constant(node.inputs[2]))),
        precision_(weights.dtype()),
        round_to_half_(line_ops(isa).round_to_half) {}

  int64_t packed_bytes() const override {
    return weights_.bytes() + static_cast<int64_t>(bias_.size());
  }

  std::vector<Question> questions(int64_t rows) const override {
    std::vector<Question> all = PanelKernel::questions(rows);
    if (rows > 1 && weights_.depth() > std::ranges::min(kDepthBlocks))
      all.push_back(number_question(question("depth of a block"), depth_block_, kDepthBlocks));
    return all;
  }

 private:
  static Kind kind_of(DType precision, Isa isa) {
    return {
        is_half(precision) ? fmt::format("{} product", dtype_name(precision)) : "packed product",
        isa_name(isa)};
  }

  void prepare(const Block& block, const float* x, int64_t first, int64_t count) const override {
    round_to_half_(x, reinterpret_cast<float*>(block.prepared) + first * weights_.depth(),
                   count * weights_.depth(), precision_);
  }

  bool prepare_covered(const Block& block, int64_t count) const override {
    round_to_half_(block.x, reinterpret_cast<float*>(block.prepared), count, precision_);
    return true;
  }

  void multiply(const Block& block, int64_t panel, const Sums& sums) const override {
    const bool is_rounded = is_half(precision_);
    weights_.multiply(panel,
                      {.rows = block.rows,
                       .x = is_rounded ? reinterpret_cast<const float*>(block.prepared) : block.x,
                       .x_stride = weights_.depth(),
                       .sums = sums.data,
                       .sums_stride = sums.stride,
                       .bias = bias_.as<float>() + panel * kPanelWidth,
                       .relu = sums.relu,
                       .residual = sums.residual,
                       .residual_stride = sums.residual_stride,
                       .windows = block.windows});
  }

  int64_t depth_block_;
  PackedMatrix weights_;
  Buffer bias_;  // Padded like the weights.
  DType precision_;
  decltype(LineOps::round_to_half) round_to_half_;
};

}  // namespace

std::unique_ptr<Kernel> make_linear_kernel(const Graph& graph, const Node& node, Isa isa) {
  return std::make_unique<LinearKernel>(graph, node, *graph.constant(node.inputs[1]), isa);
}

}  // namespace tael::cpu
