#include <algorithm>
#include <array>
#include <bit>

#include "backends/cuda/codegen/forest_tables.h"
#include "backends/cuda/codegen/kernel_writer.h"
#include "backends/cuda/codegen/linear_shapes.h"
#include "backends/cuda/codegen/source_text.h"
#include "backends/cuda/kernels/forest_layout.h"
#include "base/arithmetic.h"
#include "base/strings.h"
#include "ops/forest.h"

namespace tael::cuda {
namespace {

constexpr int64_t kMostTileRows = kDefaultThreads;
constexpr int64_t kMostStagedBytes = 40 << 10;  // In a whole model, or of one row.
constexpr int kMostForestThreads = 1024;
constexpr int64_t kLeastRowsForMostThreads = 8;
constexpr int64_t kLeavesForAThread = 8;  // At once.
constexpr double kInstructionsPerTree = 50;
constexpr int64_t kUsualDepth = 8;

bool supports_forest(const Graph& /*graph*/, const Node& node) {
  const Forest& forest = forest_of(node);
  const bool linear_vectors =
      forest.leaf_width > 1 && std::ranges::any_of(forest.leaves, &Leaf::linear);
  return forest.feature_count > 0 && forest.feature_count < (1 << (30 - gpu::kFeatureShift)) &&
         forest.output_count() < (1 << 24) && !linear_vectors;
}

struct Tile {
  int64_t rows = 0;
  int64_t trees_at_once = 0;
  int threads = 0;
  int64_t staged_bytes = 0;  // 0 where even one row is too wide for shared memory.
};

Tile choose_tile(const KernelWriter& writer, const Forest& forest, DType input, int64_t rows) {
  const Target& target = writer.setting().target;
  const int64_t share =
      writer.whole_model()
          ? rows
          : static_cast<int64_t>(std::bit_ceil<uint64_t>(ceil_div(rows, target.multiprocessors)));
  const int64_t room = writer.whole_model()
                           ? kMostStagedBytes
                           : std::max<int64_t>(target.shared_bytes / 3, kMostStagedBytes);
  const int64_t row_bytes = forest.feature_count * static_cast<int64_t>(element_size(input));
  const int64_t most = std::max<int64_t>(1, std::min({share, kMostTileRows, room / row_bytes}));
  const auto tile_rows = static_cast<int64_t>(std::bit_floor<uint64_t>(most));
  // Walks mostly wait for nodes, and a multiprocessor may get only one block, so it has all the
  // threads that it can give work to.
  const bool is_large = !writer.whole_model() && tile_rows >= kLeastRowsForMostThreads &&
                        tile_rows * std::ssize(forest.trees) >= 2 * kMostForestThreads;
  const int threads = is_large ? kMostForestThreads : kDefaultThreads;
  const int64_t leaves =
      std::min(kLeavesForAThread * threads,
               target.shared_bytes / 3 / static_cast<int64_t>(element_size(forest.sum_type)));
  return {tile_rows, std::clamp<int64_t>(std::ssize(forest.trees), 1, leaves / tile_rows), threads,
          row_bytes <= kMostStagedBytes
              ? tile_rows * (row_bytes + static_cast<int64_t>(element_size(input)))
              : 0};
}

// Each tile fetches the nodes that its rows reach from the cache that all share. The walks hide
// about half of that time.
double forest_cycles(const KernelWriter& writer, const Forest& forest, const Tile& tile,
                     int64_t rows, bool compact) {
  const int64_t trees = std::ssize(forest.trees);
  const int64_t reached = std::min(std::ssize(forest.nodes), tile.rows * trees * kUsualDepth);
  const int multiprocessors = writer.whole_model() ? 1 : writer.setting().target.multiprocessors;
  const int64_t turns = ceil_div(ceil_div(rows, tile.rows), multiprocessors);
  const double walks = real(turns * multiprocessors * tile.rows * trees);
  const double share = compact ? 0.5 : 1;  // Of both the instructions and the bytes.
  return writer.cycles_for(share * kInstructionsPerTree * walks *
                           (tile.threads == kMostForestThreads ? 1 : 2)) +
         share * real(turns * reached) * sizeof(gpu::PackedNode) / (2 * kCacheBytesPerCycle);
}

std::string traits_text(const std::string& name, const Forest& forest, const Tile& tile,
                        bool compact) {
  constexpr std::array kRules{"Exact", "Truncate", "TruncateNonNegative"};
  constexpr std::array kAggregates{"Sum", "Min", "Max"};
  const bool has_members = std::ranges::count(forest.nodes, NodeKind::Members, &TreeNode::kind) > 0;
  return fmt::format(
      "constexpr ForestTraits {}{{.rows = {}, .trees_at_once = {}, .staged = {},\n"
      "    .features = {}, .trees = {}, .outputs = {}, .leaf_width = {},\n"
      "    .aggregate = Aggregate::{}, .category_rule = CategoryRule::{},\n"
      "    .has_members = {}, .has_missing_zeros = {}, .has_linear_leaves = {},\n"
      "    .compact = {}, .depth = {}}};\n",
      name, tile.rows, tile.trees_at_once, tile.staged_bytes > 0, forest.feature_count,
      forest.trees.size(), forest.output_count(), forest.leaf_width,
      kAggregates[static_cast<int>(forest.aggregate)],
      kRules[static_cast<int>(forest.category_rule)], has_members,
      std::ranges::any_of(forest.nodes, &TreeNode::zero_is_missing),
      std::ranges::any_of(forest.leaves, &Leaf::linear), compact,
      forest.trees.empty() ? 0 : std::ranges::max(tree_depths(forest)));
}

std::string write_tables(KernelWriter& writer, ValueId id) {
  using Form = Weights::Form;
  return join(std::array{writer.weights(Form::ForestNodes, id, "void"),
                         writer.weights(Form::ForestTrees, id, "PackedTree"),
                         writer.weights(Form::ForestMembers, id, "double"),
                         writer.weights(Form::ForestLeafValues, id, "double"),
                         writer.weights(Form::ForestInitial, id, "double"),
                         writer.weights(Form::ForestLinearLeaves, id, "PackedLinearLeaf"),
                         writer.weights(Form::ForestLinearTerms, id, "PackedLinearTerm")});
}

std::optional<StepCode> forest_step(KernelWriter& writer, const Node& node) {
  writer.include("forest.cuh");
  const Forest& forest = forest_of(node);
  const TensorType& x = writer.graph().type(node.inputs[0]);
  const int64_t rows = writer.expected(x.dims[0]);
  const Tile tile = choose_tile(writer, forest, x.dtype, rows);
  const bool compact = has_compact_nodes(writer.graph(), node);
  const bool margins = node.op == kForest.name;

  const std::string traits = writer.fresh_name("forest");
  const std::string tables = write_tables(writer, node.outputs[0]);
  const std::string read = writer.reader(node.inputs[0]);
  const std::string count = writer.extent(x.dims[0]);
  const std::string run = fmt::format(
      "ForestKernel<{0}, {1}, {2}, decltype({3})>({{{4}}}, {3}, {5}, scratch)\n    .{6}({7}, {8}, "
      "{9});",
      traits, type_text(x.dtype), type_text(forest.sum_type), read, tables,
      literal_text(x.dtype, bound_bits(x.dtype, forest.zero_band)),
      margins ? "write_margins" : "write_leaves", writer.share(), count,
      writer.dense(node.outputs[0]));
  const auto found_bytes =
      tile.rows * tile.trees_at_once * static_cast<int64_t>(element_size(forest.sum_type));
  return StepCode{.kernel = fmt::format("{} {}x{}", margins ? "forest" : "forest_leaves", tile.rows,
                                        tile.trees_at_once),
                  .run = traits_text(traits, forest, tile, compact) + run,
                  .scratch_bytes = round_up(found_bytes, 8) + tile.staged_bytes,
                  .cycles = forest_cycles(writer, forest, tile, rows, compact),
                  .blocks = ceil_div(rows, tile.rows),
                  .threads = tile.threads,
                  .resident_blocks = kMostForestThreads / tile.threads};
}

Access forest_access(const Graph& /*graph*/, const Node& node, int /*input*/) {
  const bool staged = forest_of(node).feature_count * sizeof(double) <= kMostStagedBytes;
  return staged ? Access::Once : Access::Partly;
}

}  // namespace

const Operator kForestCode{.name = "Forest",
                           .heavy = true,
                           .is_supported = supports_forest,
                           .access = forest_access,
                           .step = forest_step};
const Operator kForestLeavesCode{.name = "ForestLeaves",
                                 .heavy = true,
                                 .is_supported = supports_forest,
                                 .access = forest_access,
                                 .step = forest_step};

}  // namespace tael::cuda
