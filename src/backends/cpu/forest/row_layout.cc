#include "backends/cpu/forest/row_layout.h"

#include <algorithm>

#include "base/arithmetic.h"

namespace tael::cpu::forest {
namespace {

// A vector of trees takes a step for each split of the largest, which soon costs more than walking
// a level does. Larger trees than this are swept for six levels' worth of splits.
constexpr int32_t kMostWholeSplits = 127;
constexpr int32_t kTopLevels = 6;
constexpr int32_t kTopSplits = (1 << kTopLevels) - 1;

// The columns that the trees of one vector test, ascending.
std::vector<uint32_t> columns_of(std::span<const Crown> crowns, const WalkNode* nodes, bool masked,
                                 uint32_t column_count) {
  std::vector<bool> used(column_count);
  std::vector<uint32_t> columns;
  for (const Crown& crown : crowns) {
    for (const Crown::Split& split : crown.splits) {
      const uint32_t column = nodes[split.node].test(masked).column;
      if (!used[column]) columns.push_back(column);
      used[column] = true;
    }
  }
  std::ranges::sort(columns);
  return columns;
}

// All but its first step.
RowChunk plan_chunk(const WalkLayout& walk, const Chunk& chunk, std::span<const Crown> crowns,
                    uint32_t column_count) {
  const bool whole = chunk.most_splits <= kMostWholeSplits;
  RowChunk swept{.vectors = static_cast<int32_t>(ceil_div(chunk.tree_count, kRowLanes)),
                 .step_count = whole ? chunk.most_splits : kTopSplits,
                 .columns = column_count,
                 .levels = whole ? chunk.depth : kTopLevels,
                 .reaches_leaves = whole};
  if (column_count <= kMostRowColumns) return swept;

  swept.columns = 0;
  for (size_t first = 0; first < crowns.size(); first += kRowLanes) {
    swept.gathered.push_back(
        columns_of(crowns.subspan(first, std::min<size_t>(kRowLanes, crowns.size() - first)),
                   &walk.nodes[chunk.first_node], walk.masked, column_count));
    swept.columns = std::max<uint32_t>(swept.columns, swept.gathered.back().size());
  }
  return swept.columns <= kMostRowColumns ? swept : RowChunk{};
}

void fill_steps(const RowChunk& chunk, std::span<const Crown> crowns, const WalkNode* nodes,
                RowLayout& layout) {
  const bool masked = !layout.masks.empty();
  for (RowStep& step :
       std::span(layout.steps).subspan(chunk.first_step, chunk.step_count * chunk.vectors))
    step.limit.fill(kHighestCode);
  for (size_t tree = 0; tree < crowns.size(); ++tree) {
    const size_t vector = tree / kRowLanes;
    const size_t lane = tree % kRowLanes;
    size_t at = chunk.first_step + vector;
    for (const Crown::Split& split : crowns[tree].splits) {
      Test test = nodes[split.node].test(masked);
      if (!chunk.gathered.empty()) {
        const std::vector<uint32_t>& columns = chunk.gathered[vector];
        test.column = std::ranges::lower_bound(columns, test.column) - columns.begin();
      }
      layout.steps[at].column[lane] = static_cast<uint8_t>(test.column);
      layout.steps[at].limit[lane] = test.limit;
      layout.steps[at].exit[lane] = split.exit;
      layout.high_columns[at] |= uint64_t{test.column >> 8} << lane;
      if (masked) layout.masks[at][lane] = test.mask;
      at += chunk.vectors;
    }
  }
}

}  // namespace

RowLayout make_row_layout(const WalkLayout& walk, std::span<const NodeFacts> facts,
                          uint32_t columns) {
  RowLayout layout;
  std::vector<std::vector<Crown>> crowns;
  int32_t step_count = 0;
  for (const Chunk& chunk : walk.chunks) {
    const int32_t splits = chunk.most_splits <= kMostWholeSplits ? kMostWholeSplits : kTopSplits;
    crowns.push_back(find_crowns(chunk, facts, splits, 0));
    RowChunk& swept = layout.chunks.emplace_back(plan_chunk(walk, chunk, crowns.back(), columns));
    swept.first_step = step_count;
    step_count += swept.step_count * swept.vectors;
  }

  layout.exits = make_exit_table(crowns);
  layout.steps = PackedArray<RowStep>(step_count);
  layout.high_columns = PackedArray<uint64_t>(step_count);
  if (walk.masked) layout.masks = PackedArray<RowMasks>(step_count);
  for (const Chunk& chunk : walk.chunks) {
    const RowChunk& swept = layout.chunks[chunk.index];
    if (swept.vectors == 0) continue;
    fill_steps(swept, crowns[chunk.index], &walk.nodes[chunk.first_node], layout);
    for (const Crown& crown : crowns[chunk.index]) layout.row_steps += crown.traffic;
  }
  return layout;
}

}  // namespace tael::cpu::forest
