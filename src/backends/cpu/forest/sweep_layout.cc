#include "backends/cpu/forest/sweep_layout.h"

#include <algorithm>
#include <numeric>

namespace tael::cpu::forest {
namespace {

constexpr size_t kMostSplits = 255;

// Sweeping a split costs a block about as much as walking it costs one row. So where the walk must
// follow anyway, splits that fewer rows pass are left to it.
constexpr float kLeastTraffic = 1.0F / 128;

struct Split {
  Cursor node;
  Exit exit;
};

// The top of a tree: its splits, parents first, and where each exit leads.
struct Crown {
  std::vector<Split> splits;
  std::vector<Cursor> exits;
  bool whole = true;
};

Crown find_crown(const NodeFacts* facts, Cursor root, float least_traffic) {
  Crown crown{.exits = {root}};
  crown.splits.reserve(kMostSplits);
  crown.exits.reserve(kMostSplits + 1);
  const auto take = [&](size_t exit) {
    const Cursor node = crown.exits[exit];
    if (facts[node].left == 0) return;
    if (crown.splits.size() < kMostSplits && facts[node].traffic >= least_traffic)
      crown.splits.push_back({node, static_cast<Exit>(exit)});
    else
      crown.whole = false;
  };
  take(0);
  for (size_t i = 0; i < crown.splits.size(); ++i) {
    const Split split = crown.splits[i];
    crown.exits[split.exit] = facts[split.node].left;
    crown.exits.push_back(facts[split.node].left + 1);
    take(split.exit);
    take(i + 1);
  }
  return crown;
}

Repeated repeated(uint8_t byte) { return byte * 0x01010101U; }

Team append_team(std::span<const uint8_t> trees, std::span<const Crown> crowns,
                 const NodeFacts* facts, bool masked, SweepLayout& layout) {
  Team team{.first_step = static_cast<int32_t>(layout.steps.size()),
            .step_count = static_cast<int32_t>(crowns[trees[0]].splits.size())};
  team.trees.fill(Chunk::kMostTrees);

  SweepStep idle{};
  idle.limit.fill(repeated(kHighestCode));
  layout.steps.resize(team.first_step + team.step_count, idle);
  if (masked) layout.masks.resize(layout.steps.size());

  for (size_t place = 0; place < trees.size(); ++place) {
    team.trees[place] = trees[place];
    size_t at = team.first_step;
    for (const Split& split : crowns[trees[place]].splits) {
      const Test& test = facts[split.node].test;
      layout.steps[at].offset[place] = test.column * kBlockRows;
      layout.steps[at].limit[place] = repeated(test.limit);
      layout.steps[at].exit[place] = repeated(split.exit);
      if (masked) layout.masks[at][place] = repeated(test.mask);
      layout.row_steps += facts[split.node].traffic;
      ++at;
    }
  }
  return team;
}

void append_chunk(const Chunk& chunk, const NodeFacts* facts, bool masked, SweepLayout& layout) {
  SweepChunk swept;
  std::vector<Crown> crowns;
  for (int tree = 0; tree < chunk.tree_count && swept.reaches_leaves; ++tree) {
    crowns.push_back(find_crown(facts, tree, 0));
    swept.reaches_leaves = crowns.back().whole;
  }
  if (!swept.reaches_leaves) {
    crowns.clear();
    for (int tree = 0; tree < chunk.tree_count; ++tree)
      crowns.push_back(find_crown(facts, tree, kLeastTraffic));
  }
  for (const Crown& crown : crowns) {
    layout.exits.insert(layout.exits.end(), crown.exits.begin(), crown.exits.end());
    layout.first_exit.push_back(static_cast<int32_t>(layout.exits.size()));
  }

  // A team takes as long as its largest tree, so trees of a size go together.
  std::vector<uint8_t> order(chunk.tree_count);
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater(),
                           [&](uint8_t tree) { return crowns[tree].splits.size(); });
  for (size_t first = 0; first < order.size(); first += kTeamSize) {
    const std::span trees(&order[first], std::min<size_t>(kTeamSize, order.size() - first));
    swept.teams.push_back(append_team(trees, crowns, facts, masked, layout));
  }
  layout.chunks.push_back(std::move(swept));
}

}  // namespace

SweepLayout make_sweep_layout(const WalkLayout& walk, std::span<const NodeFacts> facts) {
  SweepLayout layout{.first_exit = {0}};
  const size_t most_splits = std::min(facts.size() / 2, walk.trees.size() * kMostSplits);
  layout.steps.reserve(most_splits / kTeamSize + walk.chunks.size() * kMostSplits);
  layout.exits.reserve(most_splits + walk.trees.size());
  for (const Chunk& chunk : walk.chunks)
    append_chunk(chunk, &facts[chunk.first_node], walk.masked, layout);
  return layout;
}

}  // namespace tael::cpu::forest
