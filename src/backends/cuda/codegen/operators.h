#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "ir/graph.h"

// The operators that have kernels. To add one, write its code and give it a line in operators.cc.

namespace tael::cuda {

class KernelWriter;

constexpr int kWarpSize = 32;
constexpr int kDefaultThreads = 256;
constexpr int64_t kDefaultWarps = kDefaultThreads / kWarpSize;
constexpr int kDefaultResidentBlocks = 4;

// A node's work, as statements for a kernel of its own or for one that holds the whole model.
struct StepCode {
  std::string kernel;   // For `inspect`.
  std::string preload;  // In a whole model, runs as early as there are registers for it.
  std::string prepare;  // May run before the inputs are ready.
  std::string run;
  int64_t scratch_bytes = 0;   // Of shared memory, which the code calls `scratch`.
  double cycles = 0;           // A rough estimate.
  int64_t held_registers = 0;  // That `preload` fills, in each thread.
  std::string exchange;        // To await, where the blocks of a cluster divide the step.

  // For a kernel of its own.
  bool awaits_inputs = false;  // `run` calls await_inputs() itself: see kernels/common.cuh.
  bool must_spread = false;    // A block is much slower if it shares its multiprocessor.
  int64_t blocks = 1;
  int threads = kDefaultThreads;
  // How many must fit on a multiprocessor, which caps their registers.
  int resident_blocks = kDefaultResidentBlocks;
  int neighbour_threads = 0;  // Of another kernel, whose registers must fit beside theirs.
  int cluster_size = 1;       // It divides `blocks`.
};

// How a node reads an input, which decides whether the input is computed in the reading.
enum class Access {
  Once,        // Every element, once or nearly.
  InLines,     // The same, but a thread takes many, and so should not have to look each up.
  Repeatedly,  // Every element, many times.
  Sparsely,    // Some elements, with no more reads than there are elements.
  Partly,      // Some elements, any number of times.
  Stored,      // It wants dense memory.
  Rows,        // The same, but it can also copy a convolution's windows from where they lie.
};

template <Access kAccess>
Access always(const Graph& /*graph*/, const Node& /*node*/, int /*input*/) {
  return kAccess;
}

// A node whose operator has an `element` may be computed inside whatever reads it.
struct Operator {
  std::string_view name;
  bool heavy = false;  // Worth a trip to the GPU.
  bool puts = false;   // Its step stores through KernelWriter::put.

  // Null means that all nodes are.
  bool (*is_supported)(const Graph& graph, const Node& node) = nullptr;
  Access (*access)(const Graph& graph, const Node& node, int input) = nullptr;

  // The statements of a reader that returns element `i` of the output, and about how many
  // instructions they take, besides reading the inputs once.
  std::string (*element)(KernelWriter& writer, const Node& node) = nullptr;
  int64_t (*element_cost)(const Graph& graph, const Node& node) = nullptr;

  // The same for the Pack of four elements from `i` on, or nothing if that is no quicker than each.
  std::string (*four_elements)(KernelWriter& writer, const Node& node) = nullptr;

  // Empty if the node cannot be part of a kernel that holds the whole model.
  std::optional<StepCode> (*step)(KernelWriter& writer, const Node& node) = nullptr;
};

// Null if the node has no kernel.
const Operator* find_operator(const Graph& graph, const Node& node);

// Whether running the node can fail a row.
bool may_reject(const Graph& graph, const Node& node);

// Whether an extra input of the node's epilogue has one element for each column, and not for each
// result.
bool is_per_column(const Graph& graph, const Node& node, ValueId extra);

// In element_code.cc.
extern const Operator kMapCode, kReshapeCode, kTransposeCode, kSliceCode, kExpandCode, kConcatCode,
    kRangeCode;
// In matmul_code.cc. The first takes the products of which fills_tiles() holds.
extern const Operator kMatMulTilesCode, kMatMulCode;
bool fills_tiles(const Graph& graph, const Node& matmul);
// In window_code.cc.
extern const Operator kUnfoldCode, kPoolCode, kDepthwiseCode;
// In index_code.cc, but for the first, which is in tables.cc.
extern const Operator kCachedGatherCode, kGatherCode, kPickCode, kLookupCode, kRejectNanCode,
    kUnpackTokensCode;
// In line_code.cc.
extern const Operator kReduceLinesCode, kReduceChainsCode, kArgReduceCode, kSoftmaxCode,
    kLayerNormCode, kRoundRowsCode, kSortCode, kTopCode;
// In ordering_code.cc.
extern const Operator kAccumulateCode, kScatterCode;
// In linear_code.cc.
extern const Operator kLinearCode, kIntegerLinearCode;
// In the files of their names.
extern const Operator kForestCode, kForestLeavesCode, kRecurrentCode, kAttentionCode;

}  // namespace tael::cuda
