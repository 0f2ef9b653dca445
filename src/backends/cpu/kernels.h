#pragma once

#include "backends/cpu/kernel.h"

namespace tael::cpu {

// The best kernel for the node. Never null: the last resort is the operator's own `evaluate`.
std::unique_ptr<Kernel> make_kernel(const Graph& graph, const Node& node, Isa isa);

// Each is a KernelFactory.
std::unique_ptr<Kernel> make_attention_kernel(const Graph& graph, const Node& node, Isa isa);
std::unique_ptr<Kernel> make_bfloat_kernel(const Graph& graph, const Node& node, Isa isa);
std::unique_ptr<Kernel> make_concat_kernel(const Graph& graph, const Node& node, Isa isa);
std::unique_ptr<Kernel> make_depthwise_kernel(const Graph& graph, const Node& node, Isa isa);
std::unique_ptr<Kernel> make_gather_sum_kernel(const Graph& graph, const Node& node, Isa isa);
std::unique_ptr<Kernel> make_indexed_kernel(const Graph& graph, const Node& node, Isa isa);
std::unique_ptr<Kernel> make_integer_kernel(const Graph& graph, const Node& node, Isa isa);
std::unique_ptr<Kernel> make_layer_norm_kernel(const Graph& graph, const Node& node, Isa isa);
std::unique_ptr<Kernel> make_linear_kernel(const Graph& graph, const Node& node, Isa isa);
std::unique_ptr<Kernel> make_map_kernel(const Graph& graph, const Node& node, Isa isa);
std::unique_ptr<Kernel> make_matmul_kernel(const Graph& graph, const Node& node, Isa isa);
std::unique_ptr<Kernel> make_pool_kernel(const Graph& graph, const Node& node, Isa isa);
std::unique_ptr<Kernel> make_ranking_kernel(const Graph& graph, const Node& node, Isa isa);
std::unique_ptr<Kernel> make_recurrent_kernel(const Graph& graph, const Node& node, Isa isa);
std::unique_ptr<Kernel> make_accumulate_kernel(const Graph& graph, const Node& node, Isa isa);
std::unique_ptr<Kernel> make_reduce_kernel(const Graph& graph, const Node& node, Isa isa);
std::unique_ptr<Kernel> make_scatter_kernel(const Graph& graph, const Node& node, Isa isa);
std::unique_ptr<Kernel> make_softmax_kernel(const Graph& graph, const Node& node, Isa isa);
std::unique_ptr<Kernel> make_strided_copy_kernel(const Graph& graph, const Node& node, Isa isa);
std::unique_ptr<Kernel> make_unfold_kernel(const Graph& graph, const Node& node, Isa isa);
std::unique_ptr<Kernel> make_weighted_sum_kernel(const Graph& graph, const Node& node, Isa isa);

// Calls work(first, last, scratch) on ranges that cover 0 to `count`, on the call's threads if
// there is enough to share. `cost` is one item's, in multiply-adds or the like; `scratch_bytes` the
// kernel's.
void share_work(const KernelCall& call, int64_t count, int64_t cost, int64_t scratch_bytes,
                FunctionRef<void(int64_t first, int64_t last, std::byte* scratch)> work);

}  // namespace tael::cpu
