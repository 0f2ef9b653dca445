// The kernels trust their layouts, and a checksum does not stop a file that was written wrong. So a
// stored layout must show that its every index is in range. The long loops gather their verdict
// without branching, since they are much of the time that loading takes.

#include <algorithm>
#include <bitset>

#include "backends/cpu/forest/packed_forest.h"
#include "base/arithmetic.h"
#include "ir/dtype.h"

namespace tael::cpu::forest {
namespace {

void expect_sound(bool holds, std::string_view part) {
  check_model(holds, "{} are malformed. Rebuild the engine with `tael build`", part);
}

bool fits(int64_t first, int64_t count, size_t size) {
  return first >= 0 && count >= 0 && first + count <= static_cast<int64_t>(size);
}

class LayoutCheck {
 public:
  LayoutCheck(const Forest& outline, const PackedForest& packed)
      : forest_(outline), packed_(packed), walk_(packed.walk), columns_(packed.columns()) {}

  void run() const {
    expect_sound(has_sound_codes(), "its thresholds or categories");
    expect_sound(has_sound_chunks(), "its groups of trees");
    expect_sound(has_sound_sizes(), "its sizes");
    for (const Chunk& chunk : walk_.chunks) {
      expect_sound(has_sound_nodes(chunk), "its nodes");
      expect_sound(
          has_sound_exits(chunk, packed_.row.exits) && has_sound_exits(chunk, packed_.block.exits),
          "its exits");
      expect_sound(has_sound_row_sweep(chunk) && has_sound_block_sweep(chunk), "its sweeps");
    }
  }

 private:
  bool has_sound_codes() const {
    const auto is_feature = [&](int32_t feature) {
      return fits(feature, 1, forest_.feature_count);
    };
    for (const Thresholds& each : packed_.thresholds)
      if (!is_feature(each.feature) || each.values.empty()) return false;
    for (const CategoryTable& table : packed_.categories) {
      uint64_t last = CategoryTable::kOtherLine;
      for (const auto& [category, line] : table.categories) last = std::max<uint64_t>(last, line);
      if (!is_feature(table.feature) ||
          (last + 1) * table.width + CategoryTable::kPiece > table.lines.size())
        return false;
    }
    // No node needs more than two columns, and each takes scratch memory.
    return columns_ <= WalkNode::kIndexLimit &&
           columns_ <= 2 * std::ssize(walk_.nodes) + CategoryTable::kPiece;
  }

  int64_t node_count(const Chunk& chunk) const {
    const size_t next = size_t{1} + chunk.index;
    return (next < walk_.chunks.size() ? walk_.chunks[next].first_node : std::ssize(walk_.nodes)) -
           chunk.first_node;
  }

  bool has_sound_chunks() const {
    const size_t tree_count = forest_.trees.size();
    int64_t index = 0;
    int64_t trees = 0;
    for (const Chunk& chunk : walk_.chunks) {
      if (chunk.index != index++ || chunk.first_tree != trees) return false;
      const int64_t nodes = node_count(chunk);
      if (!fits(chunk.first_node, nodes, walk_.nodes.size()) || nodes > WalkNode::kIndexLimit ||
          chunk.tree_count < 1 || chunk.tree_count > std::min<int64_t>(Chunk::kMostTrees, nodes) ||
          !fits(0, chunk.depth, nodes) || !fits(0, chunk.busy_depth, chunk.depth))
        return false;
      trees += chunk.tree_count;
    }
    return trees == tree_count && walk_.trees.size() == tree_count &&
           std::ranges::all_of(walk_.trees,
                               [&](int32_t tree) { return fits(tree, 1, tree_count); });
  }

  bool has_sound_sizes() const {
    const auto is_whole = [&](const auto& sweep) {
      return sweep.chunks.size() == walk_.chunks.size() &&
             sweep.exits.first.size() == walk_.trees.size() + 1 &&
             (sweep.masks.empty() || sweep.masks.size() == sweep.steps.size()) &&
             sweep.row_steps >= 0 && sweep.row_steps <= static_cast<double>(walk_.nodes.size());
    };
    const size_t leaf_bytes = forest_.leaf_width * element_size(forest_.sum_type);
    const LeafValues& leaves = packed_.leaves;
    return is_whole(packed_.row) && is_whole(packed_.block) &&
           packed_.row.high_columns.size() == packed_.row.steps.size() &&
           leaves.by_node.size() / leaf_bytes == walk_.nodes.size() &&
           leaves.by_exit.size() >= LeafValues::kSpareBytes &&
           (leaves.by_exit.size() - LeafValues::kSpareBytes) / leaf_bytes ==
               packed_.block.exits.nodes.size();
  }

  // A walk ends, because no node leads back.
  bool has_sound_nodes(const Chunk& chunk) const {
    const WalkNode* nodes = &walk_.nodes[chunk.first_node];
    const auto end = static_cast<Cursor>(node_count(chunk));
    const bool masked = walk_.masked;
    uint32_t last_column = 0;
    bool sound = true;
    for (Cursor at = 0; at < end; ++at) {
      sound &= nodes[at].leads_within(at, end);
      last_column = std::max(last_column, nodes[at].test(masked).column);
    }
    return sound && last_column < columns_;
  }

  bool has_sound_exits(const Chunk& chunk, const ExitTable& exits) const {
    const int32_t* first = &exits.first[chunk.first_tree];
    for (int tree = 0; tree < chunk.tree_count; ++tree) {
      const int64_t count = int64_t{first[tree + 1]} - first[tree];
      if (count < 1 || count > Crown::kMostSplits + 1 ||
          !fits(first[tree], count, exits.nodes.size()))
        return false;
    }
    Cursor last = 0;
    for (const Cursor node :
         std::span(exits.nodes).subspan(first[0], first[chunk.tree_count] - first[0]))
      last = std::max(last, node);
    return last < node_count(chunk);
  }

  static uint8_t split_count(const ExitTable& exits, const Chunk& chunk, int tree) {
    return exits.first[chunk.first_tree + tree + 1] - exits.first[chunk.first_tree + tree] - 1;
  }

  // Step i moves rows to exit i + 1, so past a tree's splits it must move none.
  bool has_sound_row_sweep(const Chunk& chunk) const {
    const RowLayout& layout = packed_.row;
    const RowChunk& swept = layout.chunks[chunk.index];
    if (swept.vectors == 0) return true;
    if (swept.vectors != ceil_div(chunk.tree_count, kRowLanes) || swept.levels < 0 ||
        !fits(0, swept.step_count, Crown::kMostSplits) ||
        !fits(swept.first_step, int64_t{swept.step_count} * swept.vectors, layout.steps.size()) ||
        (!swept.gathered.empty() && swept.gathered.size() != swept.vectors))
      return false;
    for (const std::vector<uint32_t>& columns : swept.gathered) {
      if (columns.size() > kMostRowColumns ||
          std::ranges::any_of(columns, [&](uint32_t column) { return column >= columns_; }))
        return false;
    }

    std::array<uint8_t, Chunk::kMostTrees> splits{};
    for (int tree = 0; tree < chunk.tree_count; ++tree) {
      splits[tree] = split_count(layout.exits, chunk, tree);
      // The leaves of a whole crown are looked up by the block sweep's exits.
      if (swept.reaches_leaves && splits[tree] != split_count(packed_.block.exits, chunk, tree))
        return false;
    }
    uint8_t strays = 0;
    const RowStep* next = layout.steps.data() + swept.first_step;
    for (uint8_t step = 0; step < static_cast<uint8_t>(swept.step_count); ++step) {
      for (int first = 0; first < chunk.tree_count; first += kRowLanes, ++next) {
        for (int lane = 0; lane < kRowLanes; ++lane)
          strays |= (step >= splits[first + lane]) & (next->limit[lane] != kHighestCode);
      }
    }
    return strays == 0;
  }

  bool has_sound_block_sweep(const Chunk& chunk) const {
    std::bitset<Chunk::kMostTrees> swept;
    for (const Team& team : packed_.block.chunks[chunk.index].teams) {
      std::array<int32_t, kTeamSize> splits{};
      for (int place = 0; place < kTeamSize; ++place) {
        const int tree = team.trees[place];
        if (tree == Chunk::kMostTrees) continue;
        if (tree >= chunk.tree_count || swept[tree]) return false;
        swept[tree] = true;
        splits[place] = split_count(packed_.block.exits, chunk, tree);
      }
      if (!has_sound_steps(team, splits)) return false;
    }
    return swept.count() == chunk.tree_count;
  }

  bool has_sound_steps(const Team& team, const std::array<int32_t, kTeamSize>& splits) const {
    if (!fits(team.first_step, team.step_count, packed_.block.steps.size())) return false;
    const auto end = static_cast<uint32_t>(columns_ * kBlockRows);
    uint32_t strays = 0;
    for (int32_t at = 0; at < team.step_count; ++at) {
      const TeamStep& step = packed_.block.steps[team.first_step + at];
      for (int place = 0; place < kTeamSize; ++place) {
        strays |=
            step.offset[place] % kBlockRows | static_cast<uint32_t>(step.offset[place] >= end);
        strays |= (at >= splits[place]) & (step.limit[place] != repeated(kHighestCode));
      }
    }
    return strays == 0;
  }

  const Forest& forest_;
  const PackedForest& packed_;
  const WalkLayout& walk_;
  int64_t columns_;
};

}  // namespace

void check_packed_forest(const Forest& outline, const PackedForest& packed) {
  LayoutCheck(outline, packed).run();
}

}  // namespace tael::cpu::forest
