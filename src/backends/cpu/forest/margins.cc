// The general collector: linear leaves, and the least or greatest leaf in place of the sum.

#include <cmath>
#include <limits>

#include "backends/cpu/forest/collector.h"
#include "ir/dtype.h"
#include "ops/scalar_math.h"

namespace tael::cpu::forest {
namespace {

template <class T>
class Margins final : public Collector {
 public:
  explicit Margins(const Packing& packing)
      : forest_(packing.forest), trees_(packing.walk.trees), fed_(forest_.initial.size()) {
    leaf_by_node_.reserve(packing.facts.size());
    for (const NodeFacts& node : packing.facts) leaf_by_node_.push_back(node.leaf);
    for (const Tree& tree : forest_.trees)
      std::fill_n(fed_.begin() + tree.output, forest_.leaf_width, true);
  }

  void start(const Rows& rows) const override {
    constexpr T kInfinity = std::numeric_limits<T>::infinity();
    const T beyond_all = forest_.aggregate == Aggregate::Min ? kInfinity : -kInfinity;
    T* margins = rows.results<T>();
    for (int row = 0; row < rows.count; ++row) {
      for (const double initial : forest_.initial)
        *margins++ = forest_.aggregate == Aggregate::Sum ? static_cast<T>(initial) : beyond_all;
    }
  }

  void take(const Chunk& chunk, const Cursor* cursors, int stride,
            const Rows& rows) const override {
    visit_float(rows.call.inputs[0].dtype, [&]<class X>(X) {
      const X* x = rows.inputs<X>();
      for (int tree = 0; tree < chunk.tree_count; ++tree) {
        T* margins = rows.results<T>() + forest_.trees[trees_[chunk.first_tree + tree]].output;
        for (int64_t row = 0; row < rows.count; ++row) {
          take_leaf(leaf_by_node_[chunk.first_node + cursors[tree * stride + row]],
                    x + row * forest_.feature_count, margins + row * forest_.output_count());
        }
      }
    });
  }

  void finish(const Rows& rows) const override {
    if (forest_.aggregate == Aggregate::Sum) return;
    T* margin = rows.results<T>();
    for (int row = 0; row < rows.count; ++row) {
      for (size_t output = 0; output < fed_.size(); ++output, ++margin) {
        const auto initial = static_cast<T>(forest_.initial[output]);
        *margin = fed_[output] ? *margin + initial : initial;
      }
    }
  }

  int64_t bytes() const override { return std::span(leaf_by_node_).size_bytes(); }

 private:
  template <class X>
  void take_leaf(int64_t index, const X* x, T* margins) const {
    const Leaf& leaf = forest_.leaves[index];
    for (int32_t part = 0; part < forest_.leaf_width; ++part) {
      const double plain = forest_.leaf_values[index * forest_.leaf_width + part];
      const auto value = static_cast<T>(leaf.linear ? linear_value(leaf, plain, x) : plain);
      T& margin = margins[part];
      switch (forest_.aggregate) {
        case Aggregate::Sum: margin += value; break;
        case Aggregate::Min: margin = math::minimum(margin, value); break;
        case Aggregate::Max: margin = math::maximum(margin, value); break;
      }
    }
  }

  template <class X>
  double linear_value(const Leaf& leaf, double plain, const X* x) const {
    double value = leaf.intercept;
    bool missing = false;
    for (const LinearTerm& term :
         std::span(forest_.linear_terms).subspan(leaf.first_term, leaf.term_count)) {
      const double input = x[term.feature];
      missing |= std::isnan(input);
      value += term.coefficient * (std::abs(input) <= forest_.zero_band ? 0.0 : input);
    }
    return missing ? plain : value;
  }

  const Forest& forest_;
  std::span<const int32_t> trees_;
  std::vector<bool> fed_;  // Whether any tree adds to each output.
  std::vector<int32_t> leaf_by_node_;
};

}  // namespace

std::unique_ptr<Collector> make_margins(const Packing& packing) {
  return visit_float(packing.forest.sum_type, [&]<class T>(T) -> std::unique_ptr<Collector> {
    return std::make_unique<Margins<T>>(packing);
  });
}

}  // namespace tael::cpu::forest
