#include "backends/cpu/forest/crown.h"

namespace tael::cpu::forest {
namespace {

Crown find_crown(const NodeFacts* facts, Cursor root, size_t most_splits, float least_traffic) {
  // There is room for one split too many, so that taking one need not branch.
  Crown::Split splits[Crown::kMostSplits + 1];
  Cursor exits[Crown::kMostSplits + 1] = {root};
  size_t count = 0;
  float traffic = 0;
  const auto offer = [&](size_t exit) {
    const NodeFacts& node = facts[exits[exit]];
    const bool is_split = node.left != 0;
    const bool wanted = (count < most_splits) & (node.traffic >= least_traffic);
    splits[count] = {exits[exit], static_cast<Exit>(exit)};
    count += is_split & wanted;
  };
  offer(0);
  for (size_t i = 0; i < count; ++i) {
    const Crown::Split split = splits[i];
    exits[split.exit] = facts[split.node].left;
    exits[i + 1] = facts[split.node].left + 1;
    traffic += facts[split.node].traffic;
    offer(split.exit);
    offer(i + 1);
  }
  return {{splits, splits + count}, {exits, exits + count + 1}, traffic};
}

}  // namespace

std::vector<Crown> find_crowns(const Chunk& chunk, std::span<const NodeFacts> facts,
                               size_t most_splits, float least_traffic) {
  std::vector<Crown> crowns;
  crowns.reserve(chunk.tree_count);
  for (Cursor root = 0; root < chunk.tree_count; ++root)
    crowns.push_back(find_crown(&facts[chunk.first_node], root, most_splits, least_traffic));
  return crowns;
}

ExitTable make_exit_table(std::span<const std::vector<Crown>> chunks) {
  std::vector<Cursor> nodes;
  std::vector<int32_t> first{0};
  for (const std::vector<Crown>& crowns : chunks) {
    for (const Crown& crown : crowns) {
      nodes.insert(nodes.end(), crown.exits.begin(), crown.exits.end());
      first.push_back(static_cast<int32_t>(nodes.size()));
    }
  }
  return {PackedArray<Cursor>(nodes), PackedArray<int32_t>(first)};
}

}  // namespace tael::cpu::forest
