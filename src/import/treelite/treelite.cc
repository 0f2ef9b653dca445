#include "import/treelite/treelite.h"

#include <cmath>
#include <limits>
#include <numbers>

#include "import/document/scalars.h"
#include "import/ensemble/scoring_graph.h"
#include "import/ensemble/trees.h"
#include "import/treelite/checkpoint.h"
#include "ops/map.h"
#include "ops/normalize.h"

namespace tael {
namespace {

using treelite::Checkpoint;
using treelite::Comparison;
using treelite::Nodes;

// Reads the nodes of one tree.
class NodeReader {
 public:
  NodeReader(const Nodes& nodes, Forest& forest) : nodes_(nodes), forest_(forest) {}

  TreeNode read(int32_t i) {
    TreeNode node = nodes_.left[i] == -1 ? read_leaf(i) : read_split(i);
    node.cover = nodes_.covers[i];
    return node;
  }

 private:
  // Ranges that overlap could make a small file take much memory, so each item has one use.
  template <class T>
  std::vector<double> take(const std::vector<T>& all, uint64_t start, uint64_t end, size_t& used) {
    check_model(start <= end && end <= all.size() && (used += end - start) <= all.size(),
                "a node's values or categories are out of range");
    return {all.begin() + start, all.begin() + end};
  }

  TreeNode read_leaf(int32_t i) {
    std::vector<double> values =
        take(nodes_.leaf_vectors, nodes_.vector_starts[i], nodes_.vector_ends[i], values_used_);
    if (values.empty()) values = {nodes_.leaf_values[i]};
    check_model(std::ssize(values) == forest_.leaf_width, "leaf {} has {} values, not {}", i,
                values.size(), forest_.leaf_width);
    return make_leaf(forest_, {.number = i}, values);
  }

  TreeNode read_split(int32_t i) {
    constexpr double kLowest = -std::numeric_limits<double>::infinity();
    TreeNode node{.kind = NodeKind::Threshold, .threshold = nodes_.thresholds[i]};
    const Comparison comparison = nodes_.comparisons[i];
    bool mirrored = comparison == Comparison::Greater || comparison == Comparison::GreaterEqual;
    if (nodes_.kinds[i] == treelite::SplitKind::Categorical) {
      node = make_members_split(forest_, take(nodes_.categories, nodes_.category_starts[i],
                                              nodes_.category_ends[i], categories_used_));
      mirrored = nodes_.categories_go_right[i] != 0;
    } else if (comparison == Comparison::Less || comparison == Comparison::GreaterEqual) {
      node.threshold = node.threshold == kLowest ? std::numeric_limits<double>::quiet_NaN()
                                                 : std::nextafter(node.threshold, kLowest);
    } else if (comparison != Comparison::LessEqual && comparison != Comparison::Greater) {
      fail(ErrorCode::Unsupported, "node {} has a comparison other than <, <=, > and >=", i);
    }
    node.feature = nodes_.features[i];
    node.left = mirrored ? nodes_.right[i] : nodes_.left[i];
    node.right = mirrored ? nodes_.left[i] : nodes_.right[i];
    node.missing_goes_left = (nodes_.missing_goes_left[i] != 0) != mirrored;
    return node;
  }

  const Nodes& nodes_;
  Forest& forest_;
  size_t values_used_ = 0;
  size_t categories_used_ = 0;
};

// Treelite adds up the trees from zero, divides if it averages, and then adds the base scores.
ValueId add_margins(Graph& graph, ValueId sums, const Checkpoint& file) {
  const DType dtype = graph.type(sums).dtype;
  const auto row = [&](const std::vector<double>& values) {
    return graph.add_constant(Tensor::of({std::ssize(values)}, values));
  };
  if (file.averages) {
    std::vector<double> trees(file.base_scores.size());
    for (const int32_t first : file.tree_outputs) {
      for (int32_t i = 0; i < file.leaf_width; ++i) ++trees[first + i];
    }
    sums = add_map(graph, sums, add_cast(graph, row(trees), dtype),
                   [](Expr sum, Expr count) { return sum / count; });
  }
  return add_map(graph, sums, row(file.base_scores),
                 [&](Expr sum, Expr base) { return cast(cast(sum, DType::F64) + base, dtype); });
}

ValueId add_postprocessor(Graph& graph, ValueId margins, const Checkpoint& file) {
  const std::string& link = file.link;
  if (link == "identity" || link == "identity_multiclass") return margins;
  if (link == "softmax" || link == "max_index") return add_softmax(graph, margins);
  return add_map(graph, margins, [&](Expr m) {
    if (link == "sigmoid" || link == "multiclass_ova") return sigmoid(m * file.sigmoid_slope);
    if (link == "exponential") return exp(m);
    if (link == "exponential_standard_ratio") return exp(-m / file.path_length * std::numbers::ln2);
    if (link == "logarithm_one_plus_exp") return softplus(m);
    if (link == "signed_square") return m * abs(m);
    if (link == "hinge") return cast(m > 0.0, m.dtype());
    fail(ErrorCode::Unsupported, "the postprocessor {} is not supported", excerpt(link));
  });
}

}  // namespace

// There is no signature, but a version of three small numbers and then two types.
bool is_treelite(std::string_view bytes) {
  using treelite::NumberType;
  if (bytes.size() < 14) return false;
  ByteReader in(bytes);
  const auto [major, minor, patch] = in.take<std::array<uint32_t, 3>>();
  const auto thresholds = in.take<NumberType>();
  const auto leaves = in.take<NumberType>();
  return major >= 1 && major < 10 && minor < 100 && patch < 100 &&
         (thresholds == NumberType::Float32 || thresholds == NumberType::Float64) &&
         (leaves == thresholds || leaves == NumberType::UInt32);
}

Graph import_treelite(std::string_view bytes) {
  Checkpoint file(bytes);
  const DType dtype = file.type == treelite::NumberType::Float64 ? DType::F64 : DType::F32;
  Forest forest{.feature_count = file.feature_count,
                .leaf_width = file.leaf_width,
                .sum_type = dtype,
                .initial = std::vector<double>(file.base_scores.size()),
                .category_rule = CategoryRule::TruncateNonNegative};
  for (const int32_t output : file.tree_outputs) {
    at_place(fmt::format("tree {}", forest.trees.size()), [&] {
      const Nodes nodes = file.next_tree();
      NodeReader reader(nodes, forest);
      append_tree(forest, output, nodes.left.size(), [&](int32_t i) { return reader.read(i); });
    });
  }

  Graph graph;
  graph.format = "Treelite";
  const auto [major, minor, patch] = file.version;
  graph.facts = {{"version", fmt::format("{}.{}.{}", major, minor, patch)},
                 {"postprocessor", file.link}};
  const ValueId features =
      add_features_input(graph, dtype, std::vector<Column>(file.feature_count));
  const ValueId sums = add_ensemble(graph, features, std::move(forest));
  const size_t first_of_link = graph.nodes.size();
  const ValueId margins = add_margins(graph, sums, file);
  const ValueId scores = add_postprocessor(graph, margins, file);
  if (file.has_classes) {
    add_class_outputs(graph, scores, margins);
    // Where the leaves are probabilities, they are no margins to make odds or reasons from.
    if (scores == margins) graph.outputs.erase(graph.outputs.begin() + 1);
  } else {
    add_score_outputs(graph, scores, margins);
  }
  name_nodes(graph, first_of_link, "link");
  return graph;
}

}  // namespace tael
