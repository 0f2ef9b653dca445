#include "backends/cpu/forest/block_layout.h"

#include <algorithm>
#include <numeric>

namespace tael::cpu::forest {
namespace {

// Sweeping a split costs a block about as much as walking it costs one row. So where the walk must
// follow anyway, splits that fewer rows pass are left to it.
constexpr float kLeastTraffic = 1.0F / 128;

// A team takes as long as its largest tree, so trees of a size go together.
std::vector<Team> form_teams(std::span<const Crown> crowns, int32_t& step_count) {
  std::vector<uint8_t> order(crowns.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater(),
                           [&](uint8_t tree) { return crowns[tree].splits.size(); });
  std::vector<Team> teams;
  for (size_t first = 0; first < order.size(); first += kTeamSize) {
    Team team{step_count, static_cast<int32_t>(crowns[order[first]].splits.size())};
    team.trees.fill(Chunk::kMostTrees);
    std::copy_n(&order[first], std::min<size_t>(kTeamSize, order.size() - first),
                team.trees.begin());
    teams.push_back(team);
    step_count += team.step_count;
  }
  return teams;
}

void fill_steps(const Team& team, std::span<const Crown> crowns, const WalkNode* nodes,
                BlockLayout& layout) {
  const bool masked = !layout.masks.empty();
  for (TeamStep& step : std::span(layout.steps).subspan(team.first_step, team.step_count))
    step.limit.fill(repeated(kHighestCode));
  for (int place = 0; place < kTeamSize && team.trees[place] != Chunk::kMostTrees; ++place) {
    size_t at = team.first_step;
    for (const Crown::Split& split : crowns[team.trees[place]].splits) {
      const Test test = nodes[split.node].test(masked);
      layout.steps[at].offset[place] = test.column * kBlockRows;
      layout.steps[at].limit[place] = repeated(test.limit);
      layout.steps[at].exit[place] = repeated(split.exit);
      if (masked) layout.masks[at][place] = repeated(test.mask);
      ++at;
    }
  }
}

}  // namespace

BlockLayout make_block_layout(const WalkLayout& walk, std::span<const NodeFacts> facts) {
  BlockLayout layout;
  std::vector<std::vector<Crown>> crowns;
  int32_t step_count = 0;
  for (const Chunk& chunk : walk.chunks) {
    const bool whole = chunk.most_splits <= Crown::kMostSplits;
    crowns.push_back(find_crowns(chunk, facts, Crown::kMostSplits, whole ? 0 : kLeastTraffic));
    layout.chunks.push_back({form_teams(crowns.back(), step_count), whole});
    for (const Crown& crown : crowns.back()) layout.row_steps += crown.traffic;
  }

  layout.exits = make_exit_table(crowns);
  layout.steps = PackedArray<TeamStep>(step_count);
  if (walk.masked) layout.masks = PackedArray<TeamMasks>(step_count);
  for (const Chunk& chunk : walk.chunks) {
    for (const Team& team : layout.chunks[chunk.index].teams)
      fill_steps(team, crowns[chunk.index], &walk.nodes[chunk.first_node], layout);
  }
  return layout;
}

}  // namespace tael::cpu::forest
