#include "ops/forest.h"

#include <algorithm>
#include <cmath>

#include "ops/carry_axis.h"
#include "ops/scalar_math.h"

namespace tael {
namespace {

double snap_to_zero(const Forest& forest, double x) {
  return std::abs(x) <= forest.zero_band ? 0.0 : x;
}

// One row of the input, as float64.
struct Row {
  const TensorView& table;
  int64_t index;

  double operator[](int32_t feature) const {
    const int64_t at = index * table.shape[1] + feature;
    return table.dtype == DType::F32 ? static_cast<const float*>(table.data)[at]
                                     : static_cast<const double*>(table.data)[at];
  }
};

// Returns an index into Forest::leaves.
int32_t find_leaf(const Forest& forest, const Tree& tree, const Row& row) {
  const TreeNode* node = &forest.nodes[tree.root];
  while (node->kind != NodeKind::Leaf) {
    node = &forest.nodes[goes_left(forest, *node, row[node->feature]) ? node->left : node->right];
  }
  return node->first;
}

double leaf_value(const Forest& forest, int64_t leaf_index, int32_t part, const Row& row) {
  const double plain = forest.leaf_values[leaf_index * forest.leaf_width + part];
  const Leaf& leaf = forest.leaves[leaf_index];
  if (!leaf.linear) return plain;
  double value = leaf.intercept;
  for (const LinearTerm& term :
       std::span(forest.linear_terms).subspan(leaf.first_term, leaf.term_count)) {
    if (std::isnan(row[term.feature])) return plain;
    value += term.coefficient * snap_to_zero(forest, row[term.feature]);
  }
  return value;
}

template <class Sum>
void add_leaves(const Forest& forest, const Row& row, std::span<Sum> margins) {
  std::ranges::copy(forest.initial, margins.begin());
  for (const Tree& tree : forest.trees) {
    const int32_t leaf = find_leaf(forest, tree, row);
    for (int32_t part = 0; part < forest.leaf_width; ++part) {
      margins[tree.output + part] += static_cast<Sum>(leaf_value(forest, leaf, part, row));
    }
  }
}

// An output that no tree feeds keeps its initial value.
template <class Sum>
void take_extreme_leaves(const Forest& forest, const Row& row, std::span<Sum> margins) {
  for (int32_t output = 0; output < forest.output_count(); ++output) {
    std::optional<Sum> extreme;
    for (const Tree& tree : forest.trees) {
      const int32_t part = output - tree.output;
      if (part < 0 || part >= forest.leaf_width) continue;
      const auto value =
          static_cast<Sum>(leaf_value(forest, find_leaf(forest, tree, row), part, row));
      const Sum so_far = extreme.value_or(value);
      extreme = forest.aggregate == Aggregate::Min ? math::minimum(so_far, value)
                                                   : math::maximum(so_far, value);
    }
    const auto initial = static_cast<Sum>(forest.initial[output]);
    margins[output] = extreme ? *extreme + initial : initial;
  }
}

// Returns the number of rows.
Dim check_forest_node(Graph& graph, const Node& node) {
  expect_inputs(node, 1);
  const Forest& forest = forest_outline_of(node);
  validate(forest);
  const TensorType& x = graph.type(node.inputs[0]);
  if (!is_float(x.dtype) || x.rank() != 2)
    fail(ErrorCode::InvalidModel, "a forest takes a matrix of floats, not {}", graph.describe(x));
  unify(graph, x.dims[1], forest.feature_count);
  return x.dims[0];
}

std::vector<TensorType> infer_forest(Graph& graph, const Node& node) {
  const Dim rows = check_forest_node(graph, node);
  const Forest& forest = forest_outline_of(node);
  return {{forest.sum_type, {rows, forest.output_count()}}};
}

void evaluate_forest(const Node& node, const OpCall& call) {
  const Forest& forest = forest_of(node);
  visit_float(forest.sum_type, [&]<class Sum>(Sum) {
    for (int64_t index = 0; index < call.inputs[0].shape[0]; ++index) {
      const Row row{call.inputs[0], index};
      const auto margins = call.outputs[0].values<Sum>().subspan(index * forest.output_count(),
                                                                 forest.output_count());
      if (forest.aggregate == Aggregate::Sum)
        add_leaves(forest, row, margins);
      else
        take_extreme_leaves(forest, row, margins);
    }
  });
}

std::vector<TensorType> infer_forest_leaves(Graph& graph, const Node& node) {
  const Dim rows = check_forest_node(graph, node);
  return {{DType::I32, {rows, std::ssize(forest_outline_of(node).trees)}}};
}

void evaluate_forest_leaves(const Node& node, const OpCall& call) {
  const Forest& forest = forest_of(node);
  int32_t* next = call.outputs[0].values<int32_t>().data();
  for (int64_t index = 0; index < call.inputs[0].shape[0]; ++index) {
    for (const Tree& tree : forest.trees)
      *next++ = forest.leaves[find_leaf(forest, tree, {call.inputs[0], index})].number;
  }
}

}  // namespace

const OpDef kForest{"Forest", infer_forest, evaluate_forest, carry_leading_axes};
const OpDef kForestLeaves{"ForestLeaves", infer_forest_leaves, evaluate_forest_leaves,
                          carry_leading_axes};

ValueId add_forest(Graph& graph, ValueId x, std::shared_ptr<const Forest> forest) {
  return add_node(graph, {"Forest", {x}, {{"forest", std::move(forest)}}})[0];
}

ValueId add_forest_leaves(Graph& graph, ValueId x, std::shared_ptr<const Forest> forest) {
  return add_node(graph, {"ForestLeaves", {x}, {{"forest", std::move(forest)}}})[0];
}

const Forest& forest_of(const Node& node) {
  return *whole_forest(node.get<std::shared_ptr<const Forest>>("forest"));
}

const Forest& forest_outline_of(const Node& node) {
  return *node.get<std::shared_ptr<const Forest>>("forest");
}

bool goes_left(const Forest& forest, const TreeNode& split, double x) {
  x = snap_to_zero(forest, x);
  if (std::isnan(x)) return split.missing_goes_left;
  if (split.kind == NodeKind::Threshold) {
    return split.zero_is_missing && x == 0 ? split.missing_goes_left : x <= split.threshold;
  }
  if (forest.category_rule == CategoryRule::TruncateNonNegative && x < 0) return false;
  const double category = forest.category_rule == CategoryRule::Exact ? x : std::trunc(x);
  return std::ranges::binary_search(std::span(forest.members).subspan(split.first, split.count),
                                    category);
}

}  // namespace tael
