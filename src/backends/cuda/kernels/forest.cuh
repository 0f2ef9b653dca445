#pragma once

// Forests. A block takes a tile of rows. Its threads find the leaves of many trees at once, and
// then one thread for each row and output adds them in order.

#include "common.cuh"
#include "forest_layout.h"

namespace tael::gpu {

// As in ir/forest.h.
enum class CategoryRule { Exact, Truncate, TruncateNonNegative };
enum class Aggregate { Sum, Min, Max };

struct ForestTables {
  const void* nodes;  // CompactNodes if the traits say so, and otherwise PackedNodes.
  const PackedTree* trees;
  const double* members;
  const double* leaf_values;
  const double* initial;
  const PackedLinearLeaf* linear_leaves;
  const PackedLinearTerm* linear_terms;
};

struct ForestTraits {
  int rows;  // Of a tile.
  int trees_at_once;
  bool staged;  // The tile's inputs are copied to shared memory first.
  int features;
  int trees;
  int outputs;
  int leaf_width;
  Aggregate aggregate;
  CategoryRule category_rule;
  bool has_members;
  bool has_missing_zeros;
  bool has_linear_leaves;
  bool compact;
  int depth;  // Of the deepest tree.
};

template <ForestTraits kTraits, class Input, class Sum, class Read>
class ForestKernel {
 public:
  __forceinline__ ForestKernel(const ForestTables& tables, const Read& x, Input zero_band,
                               void* scratch)
      : tables_(tables),
        x_(x),
        zero_band_(zero_band),
        found_(static_cast<Sum*>(scratch)),
        staged_(reinterpret_cast<Input*>(static_cast<double*>(scratch) + kFoundDoubles)) {}

  __forceinline__ void write_leaves(Share blocks, Index rows, int* out) {
    for_each_tile(blocks, rows, [&] {
      for_each_leaf(0, kTrees, [&](int row, int tree, const auto& leaf) {
        out[(first_row_ + row) * kTrees + tree] = from_bits<int>(leaf.payload);
      });
    });
  }

  __forceinline__ void write_margins(Share blocks, Index rows, Sum* out) {
    for_each_tile(blocks, rows, [&] {
      // With no trees there is still one round, which writes the initial values.
      for (int first = 0; first < max(kTrees, 1); first += kTraits.trees_at_once) {
        const int count = min(kTraits.trees_at_once, kTrees - first);
        for_each_leaf(first, count, [&](int row, int tree, const auto& leaf) {
          found_[tree * kRows + row] = yield_of(row, leaf);
        });
        __syncthreads();
        for_each_element(this_block(), kRows * kOutputs, [&](Index i) {
          const int row = i % kRows;
          const int output = i / kRows;
          if (row < tile_rows_)
            accumulate(row, output, first, count, out[(first_row_ + row) * kOutputs + output]);
        });
        __syncthreads();
      }
    });
  }

 private:
  static constexpr int kRows = kTraits.rows;
  static constexpr int kTrees = kTraits.trees;
  static constexpr int kFeatures = kTraits.features;
  static constexpr int kOutputs = kTraits.outputs;
  static constexpr int kLeafWidth = kTraits.leaf_width;
  static constexpr int kFoundDoubles = ceil_div(kTraits.trees_at_once * kRows * sizeof(Sum), 8);
  // A thread walks several trees side by side, so that it waits for their nodes only once.
  static constexpr int kMostWalks = kTraits.compact ? 8 : 4;
  static constexpr int kWalks = kTraits.trees_at_once * kRows >= kMostWalks * kThreads
                                    ? kMostWalks
                                    : ceil_div(kTraits.trees_at_once * kRows, kThreads);
  static constexpr int kTreeStep = kThreads / kRows;
  static_assert(kThreads % kRows == 0);

  template <class Work>
  __forceinline__ void for_each_tile(Share blocks, Index rows, const Work& work) {
    for (first_row_ = blocks.index * kRows; first_row_ < rows; first_row_ += blocks.count * kRows) {
      tile_rows_ = min(rows - first_row_, Index{kRows});
      if constexpr (kTraits.staged) {
        __syncthreads();
        stage();
        __syncthreads();
      }
      work();
    }
  }

  // A warp takes 8 features of 4 rows, which suits both the rows in memory and the banks here. One
  // more feature is NaN.
  __forceinline__ void stage() const {
    constexpr unsigned kPlaces = ceil_div(kFeatures + 1, 8) * 8 * kRows;
    const auto row_of = [](unsigned i) -> int { return i / 8 % kRows; };
    const auto feature_of = [](unsigned i) -> int { return i / (8 * kRows) * 8 + i % 8; };
    deal<kPlaces, 4>(
        kPlaces,
        [&](unsigned i) {
          return read(min(row_of(i), tile_rows_ - 1) * kFeatures +
                      min(feature_of(i), kFeatures - 1));
        },
        [&](unsigned i, Input value) {
          if (feature_of(i) <= kFeatures)
            staged_[feature_of(i) * kRows + row_of(i)] =
                feature_of(i) < kFeatures ? value : math::quiet_nan<Input>();
        });
  }

  __forceinline__ Input read(Index in_tile) const {
    const Input value = x_(first_row_ * kFeatures + in_tile);
    return math::abs(value) <= zero_band_ ? Input{0} : value;
  }

  // Staged by feature, each row has a bank of its own, whichever features the lanes read.
  __forceinline__ Input feature(int row, int index) const {
    if constexpr (kTraits.staged) return staged_[index * kRows + row];
    return read(static_cast<Index>(row) * kFeatures + index);
  }

  __forceinline__ bool is_member(const PackedNode& split, double value) const {
    if (kTraits.category_rule == CategoryRule::TruncateNonNegative && value < 0) return false;
    const double category =
        kTraits.category_rule == CategoryRule::Exact ? value : math::trunc(value);
    const double* members = tables_.members + static_cast<unsigned>(split.payload);
    for (unsigned count = split.payload >> 32; count > 0;) {
      const double middle = __ldg(members + count / 2);
      if (middle == category) return true;
      if (middle < category) members += count / 2 + 1;
      count = middle < category ? (count - 1) / 2 : count / 2;
    }
    return false;
  }

  __forceinline__ bool goes_left(const PackedNode& split, Input value) const {
    const unsigned flags = split.feature_and_flags;
    const bool missing = value != value || (kTraits.has_missing_zeros && value == 0 &&
                                            (flags & kZeroIsMissingFlag) != 0);
    if (kTraits.has_members && value == value && (flags & kMembersFlag) != 0)
      return is_member(split, value);
    return missing ? (flags & kMissingGoesLeftFlag) != 0 : value <= from_bits<Input>(split.payload);
  }

  __forceinline__ PackedNode node(int index) const {
    const uint4 bits = __ldg(static_cast<const uint4*>(tables_.nodes) + index);
    return {static_cast<unsigned long long>(bits.y) << 32 | bits.x, bits.z,
            static_cast<int>(bits.w)};
  }

  __forceinline__ CompactNode compact_node(unsigned index) const {
    const uint2 bits = __ldg(static_cast<const uint2*>(tables_.nodes) + index);
    return {bits.x, bits.y};
  }

  // These two take a row from the roots to the leaves.

  __forceinline__ void walk(int row, const unsigned (&roots)[kWalks],
                            PackedNode (&walks)[kWalks]) const {
    const auto is_split = [](const PackedNode& at) {
      return (at.feature_and_flags & kLeafFlag) == 0;
    };
    unrolled<kWalks>([&](int j) { walks[j] = node(roots[j]); });
    while (true) {
      bool goes_on = false;
      unrolled<kWalks>([&](int j) { goes_on |= is_split(walks[j]); });
      if (!goes_on) break;
      // A leaf names feature 0, so that only the load of the next node needs a condition.
      unrolled<kWalks>([&](int j) {
        PackedNode& at = walks[j];
        const int next =
            at.left + (goes_left(at, feature(row, at.feature_and_flags >> kFeatureShift)) ? 0 : 1);
        if (is_split(at)) at = node(next);
      });
    }
  }

  // A leaf leads to itself, so shallow trees need no test at all, and deep ones only now and then.
  __forceinline__ void walk(int row, unsigned (&places)[kWalks],
                            CompactNode (&walks)[kWalks]) const {
    constexpr bool kIsDeep = kTraits.depth > 8;
    unrolled<kWalks>([&](int j) { walks[j] = compact_node(places[j]); });
    unsigned links = 0;
    do {
      unrolled<(kIsDeep ? 2 : kTraits.depth)>([&](int) {
        unrolled<kWalks>([&](int j) {
          const unsigned link = walks[j].link;
          const float value = feature(row, link / 2 % kCompactFeatures);
          places[j] += link >> kCompactPlacesShift;
          if (__uint_as_float(__float_as_uint(value) ^ link << 31) <=
              __uint_as_float(walks[j].payload))
            --places[j];
          walks[j] = compact_node(places[j]);
        });
      });
      links = 0;
      unrolled<kWalks>([&](int j) { links |= walks[j].link; });
    } while (kIsDeep && links >> kCompactPlacesShift != 0);
  }

  // Calls visit(row, tree - first, leaf). Neighbouring lanes take the same tree, whose upper nodes
  // they then share.
  template <class Visit>
  __forceinline__ void for_each_leaf(int first, int count, const Visit& visit) const {
    const int row = threadIdx.x % kRows;
    if (row >= tile_rows_) return;
#pragma unroll 1
    for (int own = threadIdx.x / kRows; own < count; own += kWalks * kTreeStep) {
      unsigned roots[kWalks];
      unrolled<kWalks>([&](int j) {
        roots[j] = __ldg(&tables_.trees[first + min(own + j * kTreeStep, count - 1)].root);
      });
      const auto walk_in = [&]<class Node>(Node) {
        Node leaves[kWalks];
        walk(row, roots, leaves);
        unrolled<kWalks>([&](int j) {
          if (own + j * kTreeStep < count) visit(row, own + j * kTreeStep, leaves[j]);
        });
      };
      if constexpr (kTraits.compact)
        walk_in(CompactNode{});
      else
        walk_in(PackedNode{});
    }
  }

  // A leaf's value or, for a leaf of several, the bits of its index.
  __forceinline__ Sum yield_of(int /*row*/, const CompactNode& leaf) const {
    if constexpr (sizeof(Sum) == 8 && kLeafWidth == 1)
      return __ldg(tables_.leaf_values + leaf.payload);
    return from_bits<Sum>(leaf.payload);
  }

  __forceinline__ Sum yield_of(int row, const PackedNode& leaf) const {
    const Sum plain = from_bits<Sum>(leaf.payload);
    if constexpr (kTraits.has_linear_leaves) {
      const PackedLinearLeaf linear = tables_.linear_leaves[leaf.left];
      if (linear.term_count < 0) return plain;
      double value = linear.intercept;
      for (int t = 0; t < linear.term_count; ++t) {
        const PackedLinearTerm term = tables_.linear_terms[linear.first_term + t];
        const double input = feature(row, term.feature);
        if (input != input) return plain;
        value += term.coefficient * input;
      }
      return static_cast<Sum>(value);
    }
    return plain;
  }

  // Calls visit(value) for each of `count` trees that has one for this output, in order.
  template <class Visit>
  __forceinline__ void for_each_value(int row, int output, int first, int count,
                                      const Visit& visit) const {
#pragma unroll 8
    for (int tree = 0; tree < count; ++tree) {
      const int slot =
          kOutputs == kLeafWidth ? output : output - __ldg(&tables_.trees[first + tree].output);
      if (kOutputs != kLeafWidth && (slot < 0 || slot >= kLeafWidth)) continue;
      const Sum* const found = found_ + tree * kRows + row;
      if constexpr (kLeafWidth == 1) {
        visit(*found);
      } else {
        const long long leaf = *reinterpret_cast<const int*>(found);
        visit(static_cast<Sum>(__ldg(tables_.leaf_values + leaf * kLeafWidth + slot)));
      }
    }
  }

  __forceinline__ bool is_fed(int output) const {
    for (int tree = 0; tree < kTrees; ++tree) {
      const int slot = output - tables_.trees[tree].output;
      if (slot >= 0 && slot < kLeafWidth) return true;
    }
    return false;
  }

  // `result` carries the total from one round of trees to the next.
  __forceinline__ void accumulate(int row, int output, int first, int count, Sum& result) const {
    const auto initial = static_cast<Sum>(tables_.initial[output]);
    if constexpr (kTraits.aggregate == Aggregate::Sum) {
      Sum total = first == 0 ? initial : result;
      for_each_value(row, output, first, count, [&](Sum value) { total += value; });
      result = total;
    } else {
      constexpr bool kMin = kTraits.aggregate == Aggregate::Min;
      Sum extreme = first > 0 ? result : kMin ? math::infinity<Sum>() : -math::infinity<Sum>();
      for_each_value(row, output, first, count, [&](Sum value) {
        extreme = kMin ? math::minimum(extreme, value) : math::maximum(extreme, value);
      });
      result = first + count < kTrees ? extreme : is_fed(output) ? extreme + initial : initial;
    }
  }

  const ForestTables tables_;
  const Read& x_;
  const Input zero_band_;
  Sum* const found_;
  Input* const staged_;
  Index first_row_ = 0;
  int tile_rows_ = 0;
};

}  // namespace tael::gpu
