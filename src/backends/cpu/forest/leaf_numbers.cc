#include "backends/cpu/forest/collector.h"

namespace tael::cpu::forest {
namespace {

class LeafNumbers final : public Collector {
 public:
  explicit LeafNumbers(const Packing& packing) : trees_(packing.walk.trees) {
    by_node_.reserve(packing.facts.size());
    for (const NodeFacts& node : packing.facts)
      by_node_.push_back(node.leaf < 0 ? 0 : packing.forest.leaves[node.leaf].number);
  }

  void take(const Chunk& chunk, const Cursor* cursors, int stride,
            const Rows& rows) const override {
    const int32_t* numbers = &by_node_[chunk.first_node];
    const std::span trees = trees_.subspan(chunk.first_tree, chunk.tree_count);
    auto* results = rows.results<int32_t>();
    for (int row = 0; row < rows.count; ++row, results += trees_.size()) {
      for (size_t tree = 0; tree < trees.size(); ++tree)
        results[trees[tree]] = numbers[cursors[tree * stride + row]];
    }
  }

  int64_t bytes() const override { return std::span(by_node_).size_bytes(); }

 private:
  std::span<const int32_t> trees_;
  std::vector<int32_t> by_node_;
};

}  // namespace

std::unique_ptr<Collector> make_leaf_numbers(const Packing& packing) {
  return std::make_unique<LeafNumbers>(packing);
}

}  // namespace tael::cpu::forest
