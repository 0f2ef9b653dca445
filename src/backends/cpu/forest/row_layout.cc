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

void fill_steps(const RowChunk& chunk, std::span<const Crown> crowns, const WalkNode* nodes,
                RowLayout& layout) {
  const bool masked = !layout.masks.empty();
  for (RowStep& step : layout.steps.subspan(chunk.first_step, chunk.step_count * chunk.vectors))
    step.limit.fill(kHighestCode);
  for (size_t tree = 0; tree < crowns.size(); ++tree) {
    const size_t lane = tree % kRowLanes;
    size_t at = chunk.first_step + tree / kRowLanes;
    for (const Crown::Split& split : crowns[tree].splits) {
      const Test test = nodes[split.node].test(masked);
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

RowLayout make_row_layout(const WalkLayout& walk, std::span<const NodeFacts> facts) {
  RowLayout layout;
  int32_t step_count = 0;
  for (const Chunk& chunk : walk.chunks) {
    const bool whole = chunk.most_splits <= kMostWholeSplits;
    const RowChunk swept{.first_step = step_count,
                         .step_count = whole ? chunk.most_splits : kTopSplits,
                         .vectors = static_cast<int32_t>(ceil_div(chunk.tree_count, kRowLanes)),
                         .levels = whole ? chunk.depth : kTopLevels,
                         .reaches_leaves = whole};
    layout.chunks.push_back(swept);
    step_count += swept.step_count * swept.vectors;
  }

  layout.steps = Array<RowStep>(step_count);
  layout.high_columns = Array<uint64_t>(step_count);
  if (walk.masked) layout.masks = Array<std::array<Code, kRowLanes>>(step_count);
  for (const Chunk& chunk : walk.chunks) {
    const RowChunk& swept = layout.chunks[chunk.index];
    const std::vector<Crown> crowns = find_crowns(chunk, facts, swept.step_count, 0);
    fill_steps(swept, crowns, &walk.nodes[chunk.first_node], layout);
    for (const Crown& crown : crowns) {
      layout.exits.append(crown.exits);
      for (const Crown::Split& split : crown.splits)
        layout.row_steps += facts[chunk.first_node + split.node].traffic;
    }
  }
  return layout;
}

}  // namespace tael::cpu::forest
