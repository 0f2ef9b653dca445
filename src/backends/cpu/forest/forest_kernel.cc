#include "backends/cpu/forest/forest_kernel.h"

#include <algorithm>
#include <map>

#include "backends/cpu/forest/block_sweep.h"
#include "backends/cpu/forest/level_sweep.h"
#include "backends/cpu/forest/packed_forest.h"
#include "backends/cpu/forest/rank.h"
#include "backends/cpu/forest/row_sweep.h"
#include "backends/cpu/forest/walk.h"
#include "base/arithmetic.h"
#include "ir/dtype.h"
#include "ops/forest.h"

namespace tael::cpu {
namespace forest {
namespace {

// Rows that go through the trees singly, but share their trips to memory.
constexpr int kFewRows = 32;

// The start of a thread's scratch. The codes of kTileBlocks blocks follow it.
struct alignas(64) Scratch {
  Exit exits[kTileBlocks * kBlockExits];
  Cursor cursors[kTileBlocks * kBlockCursors];

  Code* codes() { return reinterpret_cast<Code*>(this + 1); }
};

template <class X>
class ForestKernel final : public Kernel {
 public:
  // `facts` are needed unless the result is a sum of `packed.leaves`.
  ForestKernel(const Node& node, Isa isa, PackedForest packed, std::span<const NodeFacts> facts)
      : isa_(isa),
        scales_(make_scales(forest_outline_of(node), packed.thresholds, dtype_of<X>())),
        categories_(forest_outline_of(node), packed.categories),
        columns_(packed.columns()),
        ranker_(ranker_for<X>(isa)),
        walk_(std::move(packed.walk)),
        sweep_row_(row_sweep_for(isa)),
        sweep_block_(block_sweep_for(isa)) {
    if (sweep_row_) row_ = std::move(packed.row);
    if (sweep_block_) {
      block_ = std::move(packed.block);
      least_block_rows_ = break_even_rows();
      for (const Chunk& chunk : walk_.chunks) {
        std::optional<LevelSweep>& levels = levels_.emplace_back();
        if (LevelSweep::runs_on(isa) && !block_.chunks[chunk.index].reaches_leaves)
          levels.emplace(walk_, chunk);
      }
    }
    if (node.op == kForestLeaves.name)
      collector_ = make_leaf_numbers({forest_of(node), walk_, facts});
    else if (packed.leaves.by_exit.empty())
      collector_ = make_margins({forest_of(node), walk_, facts});
    else
      collector_ = make_sums(forest_outline_of(node), walk_, block_.exits, packed.leaves, isa);
  }

  void run(const KernelCall& call) const override {
    auto& scratch = *reinterpret_cast<Scratch*>(call.scratch);
    const int64_t end = call.inputs[0].shape[0];
    for (Rows rows{call, 0, 0}; rows.first < end; rows.first += rows.count) {
      rows.count = static_cast<int>(std::min<int64_t>(end - rows.first, kTileRows));
      if (rows.count < least_block_rows_) {
        rows.count = std::min(rows.count, kFewRows);
        run_singly(rows, scratch);
      } else {
        if (rows.count < kBlockRows + least_block_rows_)
          rows.count = std::min(rows.count, kBlockRows);
        run_blocks(rows, scratch);
      }
    }
  }

  std::string name() const override {
    if (!sweep_block_) return "forest walk";
    const auto then_walk = [](const auto& chunks) {
      const auto whole = [](const auto& chunk) { return chunk.reaches_leaves; };
      return std::ranges::all_of(chunks, whole) ? "" : " and walk";
    };
    const auto by_levels = [](const auto& levels) { return levels.has_value(); };
    const auto is_short = [](const auto& levels) { return levels && levels->unfinished().any(); };
    const std::string for_blocks =
        std::ranges::any_of(levels_, by_levels)
            ? fmt::format("level sweep{}",
                          std::ranges::any_of(levels_, is_short) ? " and walk" : "")
            : fmt::format("block sweep{}", then_walk(block_.chunks));
    return fmt::format("forest {}{}, or {} from {} rows, {}",
                       row_.steps.empty() ? "walk" : "row sweep",
                       row_.steps.empty() ? "" : then_walk(row_.chunks), for_blocks,
                       least_block_rows_, isa_name(isa_));
  }

  int64_t packed_bytes() const override {
    const auto size = [](const auto&... parts) { return (std::span(parts).size_bytes() + ...); };
    int64_t level_bytes = 0;
    for (const auto& levels : levels_) level_bytes += levels ? levels->bytes() : 0;
    return level_bytes + scales_.pivots.size() + categories_.bytes() + collector_->bytes() +
           size(walk_.nodes, row_.steps, row_.high_columns, row_.masks, row_.exits.nodes,
                block_.steps, block_.masks, block_.exits.nodes);
  }

  int64_t scratch_bytes() const override {
    return sizeof(Scratch) + kTileRows * columns_ + kMostRowColumns;
  }
  int64_t preferred_rows() const override { return kTileRows; }

 private:
  // A block's sweep costs the same for one row as for a vector of them. The unit is a step of the
  // walk within the L2 cache, and the factors were measured.
  int break_even_rows() const {
    const auto count = [](const auto& items) { return static_cast<double>(items.size()); };
    const double walk_step = count(walk_.nodes) > 100'000 ? 1.6 : 1;
    const double block = 0.9 * kTeamSize * count(block_.steps);
    const double each_row = walk_step * (block_.row_steps - row_.row_steps) +
                            2 * count(row_.steps) + count(walk_.trees) + 3 * count(scales_.scales);
    return static_cast<int>(std::clamp<double>(1 + block / std::max(each_row, 1.0), 2, kBlockRows));
  }

  // The rows take turns at each chunk, while it is in the nearest cache.
  void run_singly(const Rows& rows, Scratch& scratch) const {
    for (int i = 0; i < rows.count; ++i) {
      Code* codes = scratch.codes() + i * columns_;
      const X* x = rows.part(i, 1).inputs<X>();
      ranker_.row(scales_, x, codes);
      if (!categories_.empty()) categories_.encode_row(x, codes);
    }
    collector_->start(rows);
    for (const Chunk& chunk : walk_.chunks) {
      for (int i = 0; i < rows.count; ++i)
        run_row(chunk, rows.part(i, 1), scratch.codes() + i * columns_, scratch);
    }
    collector_->finish(rows);
  }

  void run_row(const Chunk& chunk, const Rows& row, const Code* codes, Scratch& scratch) const {
    if (sweep_row_ && row_.chunks[chunk.index].vectors > 0) {
      const RowChunk& swept = row_.chunks[chunk.index];
      sweep_row_(row_, swept, codes, scratch.exits);
      if (swept.reaches_leaves && collector_->take_exits(chunk, scratch.exits, 1, row)) return;
      row_.exits.follow<1>(chunk, scratch.exits, 1, scratch.cursors);
      if (!swept.reaches_leaves) walk_row(walk_, chunk, codes, swept.levels, scratch.cursors);
    } else {
      walk_row(walk_, chunk, codes, 0, scratch.cursors);
    }
    collector_->take(chunk, scratch.cursors, 1, row);
  }

  void run_blocks(const Rows& tile, Scratch& scratch) const {
    const size_t block_codes = columns_ * kBlockRows;
    const auto each_block = [&](auto&& work) {
      for (int block = 0, first = 0; first < tile.count; ++block, first += kBlockRows) {
        work(tile.part(first, std::min(tile.count - first, kBlockRows)),
             scratch.codes() + block * block_codes, block);
      }
    };
    each_block([&](const Rows& rows, Code* codes, int /*block*/) {
      ranker_.block(scales_, rows.inputs<X>(), rows.count, codes);
      categories_.encode_block(rows.inputs<X>(), rows.count, codes);
    });
    collector_->start(tile);
    const Tile coded{tile.count, scratch.codes(), block_codes, scratch.exits};
    for (const Chunk& chunk : walk_.chunks) {
      const BlockChunk& swept = block_.chunks[chunk.index];
      const std::optional<LevelSweep>& levels = levels_[chunk.index];
      levels ? levels->run(coded, scratch.cursors) : sweep_block_(block_, swept, coded);
      const TreeSet unfinished = levels                 ? levels->unfinished()
                                 : swept.reaches_leaves ? TreeSet()
                                                        : ~TreeSet();
      each_block([&](const Rows& rows, const Code* codes, int block) {
        Cursor* cursors = scratch.cursors + (levels ? block * kBlockCursors : 0);
        if (!levels) {
          const Exit* exits = scratch.exits + block * kBlockExits;
          if (swept.reaches_leaves && collector_->take_exits(chunk, exits, kBlockRows, rows))
            return;
          block_.exits.follow<kBlockRows>(chunk, exits, rows.count, cursors);
        }
        if (unfinished.any()) walk_block(walk_, chunk, unfinished, codes, rows.count, cursors);
        collector_->take(chunk, cursors, kBlockRows, rows);
      });
    }
    collector_->finish(tile);
  }

  Isa isa_;
  Scales scales_;
  Categories categories_;
  size_t columns_;
  Ranker<X> ranker_;

  WalkLayout walk_;
  RowSweep sweep_row_;
  RowLayout row_;
  BlockSweep sweep_block_;
  BlockLayout block_;
  std::vector<std::optional<LevelSweep>> levels_;  // By chunk, for trees too large to sweep whole.
  int least_block_rows_ = kTileRows + 1;

  std::unique_ptr<Collector> collector_;
};

std::unique_ptr<Kernel> make_kernel(const Node& node, DType input_type, Isa isa) {
  std::optional<PackedForest> packed;
  if (node.op == kForest.name) packed = decode_packed_forest(forest_outline_of(node));
  std::vector<NodeFacts> facts;
  if (!packed) {
    const Sweeps sweeps{row_sweep_for(isa) != nullptr, block_sweep_for(isa) != nullptr};
    packed = pack_forest(forest_of(node), sweeps, facts);
  }
  if (!packed) return nullptr;
  return visit_float(input_type, [&]<class X>(X) -> std::unique_ptr<Kernel> {
    return std::make_unique<ForestKernel<X>>(node, isa, std::move(*packed), facts);
  });
}

std::shared_ptr<const Forest> with_packed_layout(Forest forest) {
  std::vector<NodeFacts> facts;
  std::optional<PackedForest> packed;
  if (sums_constants(forest)) packed = pack_forest(forest, {}, facts);
  forest.packed = packed ? encode_packed_forest(std::move(*packed)) : Buffer();
  return std::make_shared<const Forest>(std::move(forest));
}

}  // namespace
}  // namespace forest

std::unique_ptr<Kernel> make_forest_kernel(const Graph& graph, const Node& node, Isa isa) {
  return forest::make_kernel(node, graph.type(node.inputs[0]).dtype, isa);
}

void pack_forests(Graph& graph) {
  using Shared = std::shared_ptr<const Forest>;
  std::map<Shared, Shared> packed;
  for (Node& node : graph.nodes) {
    if (node.op != kForest.name && node.op != kForestLeaves.name) continue;
    Shared& replacement = packed[node.get<Shared>("forest")];
    if (!replacement) replacement = forest::with_packed_layout(forest_of(node));
    node.set("forest", replacement);
  }
}

}  // namespace tael::cpu
