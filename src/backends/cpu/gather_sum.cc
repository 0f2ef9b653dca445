#include "backends/cpu/gather_sum.h"

#include <algorithm>
#include <array>
#include <utility>

#include "backends/cpu/kernels.h"
#include "backends/cpu/simd_lines.h"
#include "compiler/passes.h"
#include "compiler/uses.h"
#include "ops/gather.h"
#include "ops/reduce.h"

namespace tael::cpu {
namespace {

constexpr int64_t kLinesAtOnce = 32;

// Sums a table's rows over the last axis of the indices.
template <class Index>
class GatherSumKernel final : public Kernel {
 public:
  explicit GatherSumKernel(Isa isa) : add_lines_(line_ops(isa).add_lines), isa_(isa) {}

  void run(const KernelCall& call) const override {
    const AxisSplit table = split_at(call.inputs[0].shape, 0);
    const AxisSplit bags =
        split_at(call.inputs[1].shape, static_cast<int>(call.inputs[1].shape.rank()) - 1);
    const auto indices = call.inputs[1].values<Index>();
    const float* rows = call.inputs[0].values<float>().data();
    const auto totals = call.outputs[0].values<float>();
    std::ranges::fill(totals, 0.0F);

    std::array<const float*, kLinesAtOnce> lines;
    for (int64_t bag = 0; bag < bags.outer; ++bag) {
      int64_t count = 0;
      for (int64_t at = bag * bags.extent, end = at + bags.extent; at < end; ++at) {
        const int64_t index = indices[at] < 0 ? indices[at] + table.extent : indices[at];
        if (index >= 0 && index < table.extent)
          __builtin_prefetch(lines[count++] = rows + index * table.inner);
        else
          call.reject(1, at);
        if (count == kLinesAtOnce || at + 1 == end)
          add_lines_(lines.data(), std::exchange(count, 0), table.inner,
                     totals.data() + bag * table.inner);
      }
    }
  }

  std::string name() const override { return fmt::format("look-up and sum, {}", isa_name(isa_)); }

 private:
  decltype(LineOps::add_lines) add_lines_;
  Isa isa_;
};

bool sums_the_rows(const Graph& graph, const Node& gather, const Node& reduce) {
  const TensorType& table = graph.type(gather.inputs[0]);
  const int index_rank = graph.type(gather.inputs[1]).rank();
  return reduce.op == kReduce.name && reduction_of(reduce) == Reduction::Sum &&
         table.dtype == DType::F32 && table.rank() > 1 && gather.get<int64_t>("axis") == 0 &&
         reduce.get<int64_t>("axis") == index_rank - 1;
}

}  // namespace

std::map<ValueId, Node> fuse_gather_sums(Graph& graph) {
  std::map<ValueId, Node> gathers;
  const Uses uses(graph);
  for (const Node& gather : graph.nodes) {
    const int reader =
        gather.op == kGather.name ? uses.only_reader(gather.outputs[0]) : Uses::kNone;
    if (reader == Uses::kNone || !sums_the_rows(graph, gather, graph.nodes[reader])) continue;
    Node& sum = graph.nodes[reader];
    sum.op = "GatherSum";
    sum.inputs = gather.inputs;
    absorb_layers(sum, gather);
    gathers.emplace(sum.outputs[0], gather);
  }
  remove_dead_code(graph);
  return gathers;
}

std::unique_ptr<Kernel> make_gather_sum_kernel(const Graph& graph, const Node& node, Isa isa) {
  if (graph.type(node.inputs[1]).dtype == DType::I32)
    return std::make_unique<GatherSumKernel<int32_t>>(isa);
  return std::make_unique<GatherSumKernel<int64_t>>(isa);
}

}  // namespace tael::cpu
