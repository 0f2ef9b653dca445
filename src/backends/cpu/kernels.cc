#include "backends/cpu/kernels.h"

#include <algorithm>

#include "backends/cpu/forest/forest_kernel.h"
#include "backends/cpu/text_lookup.h"
#include "base/arithmetic.h"

namespace tael::cpu {
namespace {

struct KernelChoice {
  std::string_view op;
  KernelFactory make;
};

// The first that takes a node runs it.
// clang-format off
constexpr KernelChoice kKernels[] = {
    {"Accumulate", make_accumulate_kernel},
    {"ArgReduce", make_ranking_kernel},
    {"Attention", make_attention_kernel},
    {"Concat", make_concat_kernel},
    {"Depthwise", make_depthwise_kernel},
    {"Expand", make_strided_copy_kernel},
    {"Forest", make_forest_kernel},
    {"ForestLeaves", make_forest_kernel},
    {"Gather", make_indexed_kernel},
    {"GatherSum", make_gather_sum_kernel},
    {"IntegerLinear", make_integer_kernel},
    {"LayerNorm", make_layer_norm_kernel},
    {"Linear", make_bfloat_kernel},
    {"Linear", make_linear_kernel},
    {"Lookup", make_text_lookup_kernel},
    {"Map", make_map_kernel},
    {"MatMul", make_matmul_kernel},
    {"Pick", make_indexed_kernel},
    {"Pool", make_pool_kernel},
    {"Recurrent", make_recurrent_kernel},
    {"Reduce", make_reduce_kernel},
    {"Scatter", make_scatter_kernel},
    {"Slice", make_strided_copy_kernel},
    {"Softmax", make_softmax_kernel},
    {"Top", make_ranking_kernel},
    {"Transpose", make_strided_copy_kernel},
    {"Unfold", make_unfold_kernel},
    {"WeightedSum", make_weighted_sum_kernel},
};
// clang-format on

// Handing work to another thread costs about as much as this many multiply-adds.
constexpr int64_t kLeastSharedCost = 100'000;

class PlainKernel final : public Kernel {
 public:
  explicit PlainKernel(const Node& node) : node_(node), op_(find_op(node.op)) {}

  void run(const KernelCall& call) const override { op_.evaluate(node_, call); }
  std::string name() const override { return fmt::format("plain {}", op_.name); }
  bool is_tuned() const override { return false; }

 private:
  const Node& node_;
  const OpDef& op_;
};

}  // namespace

std::unique_ptr<Kernel> make_kernel(const Graph& graph, const Node& node, Isa isa) {
  for (const KernelChoice& choice : kKernels) {
    if (choice.op != node.op) continue;
    if (auto kernel = choice.make(graph, node, isa)) return kernel;
  }
  return std::make_unique<PlainKernel>(node);
}

void share_work(const KernelCall& call, int64_t count, int64_t cost, int64_t scratch_bytes,
                FunctionRef<void(int64_t, int64_t, std::byte*)> work) {
  if (count == 0) return;
  if (call.threads.size() == 1) return work(0, count, call.scratch);
  // A few pieces for each thread even out their finishing times.
  const int64_t piece = std::max(ceil_div(kLeastSharedCost, std::max<int64_t>(cost, 1)),
                                 count / (4 * call.threads.size()));
  call.threads.for_each(ceil_div(count, piece), [&](int64_t index, int worker) {
    work(index * piece, std::min(count, (index + 1) * piece),
         call.scratch + worker * scratch_bytes);
  });
}

}  // namespace tael::cpu
