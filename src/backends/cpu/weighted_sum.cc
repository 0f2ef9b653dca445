#include "backends/cpu/weighted_sum.h"

#include <algorithm>

#include "backends/cpu/kernels.h"
#include "backends/cpu/simd_lines.h"
#include "compiler/passes.h"
#include "compiler/uses.h"
#include "ops/map.h"
#include "ops/reduce.h"

namespace tael::cpu {
namespace {

// Takes the lines and then their factors.
class WeightedSumKernel final : public Kernel {
 public:
  WeightedSumKernel(int axis, Isa isa) : axis_(axis), isa_(isa), ops_(line_ops(isa)) {}

  void run(const KernelCall& call) const override {
    const AxisSplit split = split_at(call.inputs[0].shape, axis_);
    const auto* x = static_cast<const float*>(call.inputs[0].data);
    const auto* factors = static_cast<const float*>(call.inputs[1].data);
    auto* totals = static_cast<float*>(call.outputs[0].data);
    const int64_t size = split.extent * split.inner;
    share_work(call, split.outer, 16 * size, 0, [&](int64_t first, int64_t last, std::byte*) {
      for (int64_t outer = first; outer < last; ++outer) {
        ops_.sum_weighted_lines(x + outer * size, factors + outer * split.extent, split.extent,
                                split.inner, totals + outer * split.inner);
      }
    });
  }

  std::string name() const override { return fmt::format("weighted sum, {}", isa_name(isa_)); }

 private:
  int axis_;
  Isa isa_;
  const LineOps& ops_;
};

bool is_product_of_its_inputs(const Node& node) {
  if (node.op != kMap.name || node.inputs.size() != 2) return false;
  const auto& terms = node.get<Formula>("formula").terms;
  return terms.size() == 3 && terms[2].op == ScalarOp::Multiply && terms[2].dtype == DType::F32 &&
         terms[0].op == ScalarOp::Input && terms[1].op == ScalarOp::Input &&
         terms[0].args[0] != terms[1].args[0] && terms[2].args[0] != terms[2].args[1];
}

}  // namespace

void fuse_weighted_sums(Graph& graph) {
  const Uses uses(graph);
  for (const Node& product : graph.nodes) {
    const int reader =
        is_product_of_its_inputs(product) ? uses.only_reader(product.outputs[0]) : Uses::kNone;
    if (reader == Uses::kNone) continue;
    Node& sum = graph.nodes[reader];
    if (sum.op != kReduce.name || reduction_of(sum) != Reduction::Sum) continue;
    const Dims& lines = graph.type(product.outputs[0]).dims;
    const int64_t axis = sum.get<int64_t>("axis");
    if (axis + 1 == std::ssize(lines)) continue;  // Along the last axis, the order is another.
    Dims factors = lines;
    std::fill(factors.begin() + axis + 1, factors.end(), 1);

    std::vector<ValueId> inputs = product.inputs;
    if (graph.type(inputs[0]).dims != lines) std::ranges::reverse(inputs);
    if (graph.type(inputs[0]).dims != lines || graph.type(inputs[1]).dims != factors) continue;
    sum.op = "WeightedSum";
    sum.inputs = inputs;
    absorb_layers(sum, product);
  }
  remove_dead_code(graph);
}

std::unique_ptr<Kernel> make_weighted_sum_kernel(const Graph& /*graph*/, const Node& node,
                                                 Isa isa) {
  return std::make_unique<WeightedSumKernel>(static_cast<int>(node.get<int64_t>("axis")), isa);
}

}  // namespace tael::cpu
