#include "backends/cpu/forest/forest_kernel.h"

#include <algorithm>

#include "backends/cpu/forest/categories.h"
#include "backends/cpu/forest/collector.h"
#include "backends/cpu/forest/rank.h"
#include "backends/cpu/forest/sweep.h"
#include "backends/cpu/forest/walk.h"
#include "base/arithmetic.h"
#include "ir/dtype.h"
#include "ops/forest.h"

namespace tael::cpu {
namespace forest {
namespace {

// The start of a thread's scratch. The codes of kTileBlocks blocks follow it.
struct alignas(64) Scratch {
  Exit exits[kTileBlocks * kBlockExits];
  Cursor cursors[Chunk::kMostTrees * kBlockRows];

  Code* codes() { return reinterpret_cast<Code*>(this + 1); }
};

bool sums_constants(const Forest& forest) {
  return forest.aggregate == Aggregate::Sum && std::ranges::none_of(forest.leaves, &Leaf::linear);
}

template <class X>
class ForestKernel final : public Kernel {
 public:
  ForestKernel(const Node& node, Isa isa, Scales scales, Categories categories,
               std::span<const Test> tests)
      : isa_(isa),
        scales_(std::move(scales)),
        categories_(std::move(categories)),
        block_codes_(size_t{std::max(categories_.end_column(), 1U)} * kBlockRows),
        ranker_(ranker_for<X>(isa)),
        sweep_(sweep_for(isa)) {
    const Forest& forest = forest_of(node);
    std::vector<NodeFacts> facts;
    walk_layout_ = make_walk_layout(forest, tests, facts);
    if (sweep_) {
      sweep_layout_ = make_sweep_layout(walk_layout_, facts);
      least_swept_rows_ = break_even_rows();
    }
    const Packing packing{forest, walk_layout_, sweep_layout_, facts};
    collector_ = node.op == kForestLeaves.name ? make_leaf_numbers(packing)
                 : sums_constants(forest)      ? make_sums(packing, isa)
                                               : make_margins(packing);
  }

  void run(const KernelCall& call) const override {
    auto& scratch = *reinterpret_cast<Scratch*>(call.scratch);
    const int64_t end = call.inputs[0].shape[0];
    for (int64_t row = 0; row < end;) {
      int count = static_cast<int>(std::min<int64_t>(end - row, kTileRows));
      if (count < least_swept_rows_) {
        run_row({call, row++, 1}, scratch);
        continue;
      }
      if (count > kBlockRows && count - kBlockRows < least_swept_rows_ / 2) count = kBlockRows;
      run_tile({call, row, count}, scratch);
      row += count;
    }
  }

  std::string name() const override {
    if (!sweep_) return "forest walk";
    const bool whole = std::ranges::all_of(sweep_layout_.chunks, &SweepChunk::reaches_leaves);
    return fmt::format("forest walk, or sweep{} from {} rows, {}", whole ? "" : " and walk",
                       least_swept_rows_, isa_name(isa_));
  }

  int64_t packed_bytes() const override {
    const auto size = [](const auto& vector) { return std::span(vector).size_bytes(); };
    return scales_.pivots.size() + categories_.bytes() + size(walk_layout_.nodes) +
           size(sweep_layout_.steps) + size(sweep_layout_.masks) + size(sweep_layout_.exits) +
           collector_->bytes();
  }

  int64_t scratch_bytes() const override { return sizeof(Scratch) + kTileBlocks * block_codes_; }
  int64_t preferred_rows() const override { return kTileRows; }

 private:
  // A sweep costs the same for one row as for a vector of them, and a split of it about as much as
  // a step of the walk.
  int break_even_rows() const {
    const double splits = static_cast<double>(sweep_layout_.steps.size()) * kTeamSize;
    const double saved = sweep_layout_.row_steps + static_cast<double>(walk_layout_.trees.size());
    return static_cast<int>(std::clamp(splits / (saved + 1) + 1, 2.0, double{kBlockRows}));
  }

  void run_row(const Rows& row, Scratch& scratch) const {
    ranker_.row(scales_, row.inputs<X>(), scratch.codes());
    if (!categories_.empty()) categories_.encode_row(row.inputs<X>(), scratch.codes());
    collector_->start(row);
    for (const Chunk& chunk : walk_layout_.chunks) {
      walk_row(walk_layout_, chunk, scratch.codes(), scratch.cursors);
      collector_->take(chunk, scratch.cursors, 1, row);
    }
    collector_->finish(row);
  }

  void run_tile(const Rows& tile, Scratch& scratch) const {
    const auto each_block = [&](auto&& work) {
      for (int block = 0; block * kBlockRows < tile.count; ++block) {
        const int first = block * kBlockRows;
        work(Rows{tile.call, tile.first + first, std::min(tile.count - first, kBlockRows)},
             scratch.codes() + block * block_codes_, scratch.exits + block * kBlockExits);
      }
    };
    each_block([&](const Rows& rows, Code* codes, const Exit*) {
      ranker_.block(scales_, rows.inputs<X>(), rows.count, codes);
      categories_.encode_block(rows.inputs<X>(), rows.count, codes);
      collector_->start(rows);
    });
    for (const Chunk& chunk : walk_layout_.chunks) {
      sweep_(sweep_layout_, sweep_layout_.chunks[chunk.index],
             {tile.count, scratch.codes(), block_codes_, scratch.exits});
      each_block([&](const Rows& rows, const Code* codes, const Exit* exits) {
        collect(chunk, rows, codes, exits, scratch.cursors);
      });
    }
    each_block([&](const Rows& rows, const Code*, const Exit*) { collector_->finish(rows); });
  }

  void collect(const Chunk& chunk, const Rows& rows, const Code* codes, const Exit* exits,
               Cursor* __restrict cursors) const {
    const bool at_leaves = sweep_layout_.chunks[chunk.index].reaches_leaves;
    if (at_leaves && collector_->take_exits(chunk, exits, rows)) return;
    for (int tree = 0; tree < chunk.tree_count; ++tree) {
      const Cursor* nodes = &sweep_layout_.exits[sweep_layout_.first_exit[chunk.first_tree + tree]];
      for (int at = tree * kBlockRows; at < tree * kBlockRows + rows.count; ++at)
        cursors[at] = nodes[exits[at]];
    }
    if (!at_leaves) walk_block(walk_layout_, chunk, codes, rows.count, cursors);
    collector_->take(chunk, cursors, kBlockRows, rows);
  }

  Isa isa_;
  Scales scales_;
  Categories categories_;
  size_t block_codes_;
  Ranker<X> ranker_;
  Sweep sweep_;
  WalkLayout walk_layout_;
  SweepLayout sweep_layout_;
  int least_swept_rows_ = kTileRows + 1;
  std::unique_ptr<Collector> collector_;
};

std::unique_ptr<Kernel> make_kernel(const Node& node, DType input_type, Isa isa) {
  const Forest& forest = forest_of(node);
  for (size_t tree = 0; tree < forest.trees.size(); ++tree)
    if (forest.end_of_tree(tree) - forest.trees[tree].root > WalkNode::kIndexLimit) return nullptr;

  std::vector<Test> tests(forest.nodes.size());
  Scales scales = make_scales(forest, input_type, tests);
  std::optional<Categories> categories = Categories::make(forest, scales.column_count, tests);
  if (!categories || categories->end_column() > WalkNode::kIndexLimit) return nullptr;

  return visit_float(input_type, [&]<class X>(X) -> std::unique_ptr<Kernel> {
    return std::make_unique<ForestKernel<X>>(node, isa, std::move(scales), std::move(*categories),
                                             tests);
  });
}

}  // namespace
}  // namespace forest

std::unique_ptr<Kernel> make_forest_kernel(const Graph& graph, const Node& node, Isa isa) {
  return forest::make_kernel(node, graph.type(node.inputs[0]).dtype, isa);
}

}  // namespace tael::cpu
