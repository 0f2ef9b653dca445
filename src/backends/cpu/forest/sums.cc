// Adds leaves in the order of their trees. A sum is one chain of additions, so speed comes from
// keeping the sums of several rows or outputs in registers while a run of trees goes by.

#include <algorithm>
#include <array>

#include "backends/cpu/forest/collector.h"
#include "backends/cpu/forest/small_tables.h"
#include "ir/dtype.h"

namespace tael::cpu::forest {
namespace {

// Neighbouring trees of a chunk that add to the same outputs.
struct Run {
  int32_t first_tree;
  int32_t tree_count;
  int32_t output;
  int32_t most_exits;
};

// Adds leaf(tree, row)[0 to kWidth) for each tree to the sums of kRows rows from `row`.
template <int kRows, int kWidth, class T, class FindLeaf>
void add_patch(int first_tree, int end_tree, int row, FindLeaf leaf, T* sums, int64_t outputs) {
  T patch[kRows][kWidth];
#pragma GCC unroll 16
  for (int i = 0; i < kRows * kWidth; ++i)
    patch[i / kWidth][i % kWidth] = sums[(row + i / kWidth) * outputs + i % kWidth];
  for (int tree = first_tree; tree < end_tree; ++tree) {
#pragma GCC unroll 16
    for (int r = 0; r < kRows; ++r) {
      const T* values = leaf(tree, size_t(row) + r);
#pragma GCC unroll 4
      for (int k = 0; k < kWidth; ++k) patch[r][k] += values[k];
    }
  }
#pragma GCC unroll 16
  for (int i = 0; i < kRows * kWidth; ++i)
    sums[(row + i / kWidth) * outputs + i % kWidth] = patch[i / kWidth][i % kWidth];
}

template <int kWidth, class T, class FindLeaf>
void add_run(const Run& run, int rows, FindLeaf leaf, T* sums, int64_t outputs) {
  constexpr int kRows = kWidth == 1 ? 8 : 4;
  // Few enough that their leaves stay in the nearest cache from one patch to the next.
  const int trees_at_once = rows > kRows ? 16 : run.tree_count;
  const int end = run.first_tree + run.tree_count;
  for (int tree = run.first_tree; tree < end; tree += trees_at_once) {
    const int stop = std::min(end, tree + trees_at_once);
    int row = 0;
    for (; row + kRows <= rows; row += kRows)
      add_patch<kRows, kWidth>(tree, stop, row, leaf, sums, outputs);
    for (; row < rows; ++row) add_patch<1, kWidth>(tree, stop, row, leaf, sums, outputs);
  }
}

template <class T>
LeafValues leaf_values_as(const Packing& packing, const ExitTable& exits) {
  static_assert(kSmallTable<T> * sizeof(T) <= LeafValues::kSpareBytes);
  const size_t width = packing.forest.leaf_width;
  const PackedArray<T> by_node(packing.facts.size() * width);
  for (size_t node = 0; node < packing.facts.size(); ++node) {
    const int64_t leaf = packing.facts[node].leaf;
    for (size_t k = 0; leaf >= 0 && k < width; ++k)
      by_node[node * width + k] = static_cast<T>(packing.forest.leaf_values[leaf * width + k]);
  }
  const PackedArray<T> by_exit(exits.nodes.size() * width + LeafValues::kSpareBytes / sizeof(T));
  for (const Chunk& chunk : packing.walk.chunks) {
    if (exits.nodes.empty()) break;
    const size_t end = exits.first[chunk.first_tree + chunk.tree_count];
    for (size_t exit = exits.first[chunk.first_tree]; exit < end; ++exit) {
      const size_t node = chunk.first_node + exits.nodes[exit];
      for (size_t k = 0; k < width; ++k) by_exit[exit * width + k] = by_node[node * width + k];
    }
  }
  return {PackedArray<std::byte>(by_node.bytes()), PackedArray<std::byte>(by_exit.bytes())};
}

template <class T>
class Sums final : public Collector {
 public:
  Sums(const Forest& forest, const WalkLayout& walk, const ExitTable& exits,
       const LeafValues& values, Isa isa)
      : exits_(exits),
        width_(forest.leaf_width),
        initial_(forest.initial.begin(), forest.initial.end()),
        add_small_(width_ == 1 ? small_table_adder<T>(isa) : nullptr),
        by_node_(values.by_node.bytes()),
        by_exit_(values.by_exit.bytes()) {
    for (const Chunk& chunk : walk.chunks) runs_.push_back(find_runs(forest, walk, chunk));
  }

  void start(const Rows& rows) const override {
    T* sums = rows.results<T>();
    for (int row = 0; row < rows.count; ++row)
      for (const T value : initial_) *sums++ = value;
  }

  void take(const Chunk& chunk, const Cursor* cursors, int stride,
            const Rows& rows) const override {
    const T* values = &by_node_[chunk.first_node * width_];
    for (const Run& run : runs_[chunk.index]) {
      add(run, rows, [=](size_t tree, size_t row, size_t width) {
        return values + cursors[tree * stride + row] * width;
      });
    }
  }

  bool take_exits(const Chunk& chunk, const Exit* exits, int stride,
                  const Rows& rows) const override {
    const int32_t* first_exit = &exits_.first[chunk.first_tree];
    const T* values = by_exit_.data();
    for (const Run& run : runs_[chunk.index]) {
      if (add_small_ && stride == kBlockRows && run.most_exits <= kSmallTable<T>) {
        add_small_({.values = values,
                    .first_exit = first_exit + run.first_tree,
                    .exits = exits + run.first_tree * kBlockRows,
                    .tree_count = run.tree_count},
                   rows.count, rows.results<T>() + run.output, std::ssize(initial_));
        continue;
      }
      add(run, rows, [=](size_t tree, size_t row, size_t width) {
        const T* table = values + first_exit[tree] * width;
        return table + exits[tree * stride + row] * width;
      });
    }
    return true;
  }

  int64_t bytes() const override { return (by_node_.size() + by_exit_.size()) * sizeof(T); }

 private:
  // find(tree, row, width) is the leaf's first value.
  template <class Find>
  void add(const Run& run, const Rows& rows, Find find) const {
    T* sums = rows.results<T>() + run.output;
    const int64_t outputs = std::ssize(initial_);
    if (width_ == 1) {
      const auto leaf = [=](size_t tree, size_t row) { return find(tree, row, 1); };
      return add_run<1>(run, rows.count, leaf, sums, outputs);
    }
    for (size_t k = 0, width = width_; k < width;) {
      const auto leaf = [=](size_t tree, size_t row) { return find(tree, row, width) + k; };
      if (k + 4 <= width) {
        add_run<4>(run, rows.count, leaf, sums + k, outputs);
        k += 4;
      } else if (k + 2 <= width) {
        add_run<2>(run, rows.count, leaf, sums + k, outputs);
        k += 2;
      } else {
        add_run<1>(run, rows.count, leaf, sums + k, outputs);
        k += 1;
      }
    }
  }

  std::vector<Run> find_runs(const Forest& forest, const WalkLayout& walk,
                             const Chunk& chunk) const {
    std::vector<Run> runs;
    for (int32_t tree = 0; tree < chunk.tree_count; ++tree) {
      const int32_t place = chunk.first_tree + tree;
      const int32_t output = forest.trees[walk.trees[place]].output;
      if (runs.empty() || runs.back().output != output) runs.push_back({tree, 0, output, 0});
      Run& run = runs.back();
      ++run.tree_count;
      if (exits_.nodes.empty()) continue;
      const int32_t exits = exits_.first[place + 1] - exits_.first[place];
      run.most_exits = std::max(run.most_exits, exits);
    }
    return runs;
  }

  const ExitTable& exits_;
  size_t width_;
  std::vector<T> initial_;
  SmallTableAdder<T> add_small_;
  std::vector<std::vector<Run>> runs_;  // By chunk.
  PackedArray<T> by_node_;
  PackedArray<T> by_exit_;
};

}  // namespace

LeafValues make_leaf_values(const Packing& packing, const ExitTable& exits) {
  return visit_float(packing.forest.sum_type,
                     [&]<class T>(T) { return leaf_values_as<T>(packing, exits); });
}

std::unique_ptr<Collector> make_sums(const Forest& forest, const WalkLayout& walk,
                                     const ExitTable& exits, const LeafValues& values, Isa isa) {
  return visit_float(forest.sum_type, [&]<class T>(T) -> std::unique_ptr<Collector> {
    return std::make_unique<Sums<T>>(forest, walk, exits, values, isa);
  });
}

}  // namespace tael::cpu::forest
