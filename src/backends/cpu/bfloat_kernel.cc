// A product on the processor's instructions for BF16. They sum in an order of their own, so this is
// the one kernel that does not give its operator's bits: see engine/device_kind.h.

#include "backends/cpu/dot_product.h"
#include "backends/cpu/kernels.h"
#include "backends/cpu/panel_kernel.h"
#include "engine/device_kind.h"

namespace tael::cpu {
namespace {

constexpr int kBfloatGroup = 2;

int64_t bfloat_row_stride(const Tensor& weights) {
  return narrow_row_stride((weights.shape()[0] + 1) / kBfloatGroup);
}

class BfloatKernel final : public PanelKernel {
 public:
  BfloatKernel(const Graph& graph, const Node& node, const Tensor& weights, Isa isa)
      : PanelKernel(graph, node, isa, {"bfloat16 product", bfloat_ops(isa)->name},
                    weights.shape()[0], bfloat_row_stride(weights)),
        ops_(*bfloat_ops(isa)),
        row_length_(weights.shape()[0]),
        stride_(bfloat_row_stride(weights)),
        weights_(weights, kBfloatGroup),
        bias_(padded_line(*graph.constant(node.inputs[2]))) {}

  int64_t packed_bytes() const override {
    return weights_.bytes() + static_cast<int64_t>(bias_.size());
  }

 private:
  void prepare(const Block& block, const float* x, int64_t first, int64_t count) const override {
    for (int64_t row = 0; row < count; ++row)
      ops_.round(x + row * row_length_, row_length_, block.prepared + (first + row) * stride_);
  }

  bool prepare_covered(const Block& block, int64_t count) const override {
    if (!ops_.reads_windows || block.windows->length % kBfloatGroup != 0) return false;
    ops_.round(block.x, count, block.prepared);
    return true;
  }

  void multiply(const Block& block, int64_t panel, const Sums& sums) const override {
    const int64_t column = panel * kPanelWidth;
    ops_.multiply({block.rows, weights_.width_from(column), weights_.groups(), block.prepared,
                   stride_, block.windows, weights_.panel_from(column), bias_.as<float>() + column,
                   sums.residual, sums.residual_stride, sums.relu, sums.data, sums.stride});
  }

  const BfloatOps& ops_;
  int64_t row_length_;
  int64_t stride_;
  NarrowMatrix weights_;
  Buffer bias_;
};

}  // namespace

std::unique_ptr<Kernel> make_bfloat_kernel(const Graph& graph, const Node& node, Isa isa) {
  if (bfloat_ops(isa) == nullptr || !may_use_bfloat_instructions(graph, node) ||
      graph.type(node.inputs[1]).dims[0] == 0)
    return nullptr;
  return std::make_unique<BfloatKernel>(graph, node, *graph.constant(node.inputs[1]), isa);
}

}  // namespace tael::cpu
