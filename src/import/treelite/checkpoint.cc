#include "import/treelite/checkpoint.h"

#include <algorithm>
#include <array>

#include "import/ensemble/trees.h"

namespace tael::treelite {
namespace {

// Before version 4, a tree is a list of these.
template <class Real>
struct OldNode {
  int32_t left;
  int32_t right;
  uint32_t feature;  // Its highest bit sends missing values left.
  Real value;        // A threshold, or that of a leaf.
  uint64_t rows;
  double hessian;
  double gain;
  SplitKind kind;
  Comparison comparison;
  uint8_t has_rows;
  uint8_t has_hessian;
  uint8_t has_gain;
  uint8_t categories_go_right;
};

struct OldTask {
  uint8_t gives_integers;
  uint8_t has_trees_by_class;
  uint32_t classes;
  uint32_t leaf_width;
};

template <class Real>
void spread(const std::vector<OldNode<Real>>& old, Nodes& nodes) {
  for (const OldNode<Real>& node : old) {
    nodes.kinds.push_back(node.kind);
    nodes.left.push_back(node.left);
    nodes.right.push_back(node.right);
    nodes.features.push_back(static_cast<int32_t>(node.feature & INT32_MAX));
    nodes.missing_goes_left.push_back(node.feature >> 31);
    nodes.thresholds.push_back(node.value);
    nodes.leaf_values.push_back(node.value);
    nodes.comparisons.push_back(node.comparison);
    nodes.categories_go_right.push_back(node.categories_go_right);
    nodes.covers.push_back(node.has_hessian != 0 ? node.hessian
                           : node.has_rows != 0  ? static_cast<double>(node.rows)
                                                 : 0);
  }
}

}  // namespace

Checkpoint::Checkpoint(std::string_view bytes) : in_(bytes) {
  version = in_.take<decltype(version)>();
  if (version[0] < 2 || version[0] > 4) {
    fail(ErrorCode::Unsupported, "checkpoints of Treelite {} are not supported, only of 2, 3 and 4",
         version[0]);
  }
  type = in_.take<NumberType>();
  if (in_.take<NumberType>() != type)
    fail(ErrorCode::Unsupported, "trees whose leaves are integers are not supported");
  const auto trees = in_.take<uint64_t>();
  check_model(trees > 0 && trees < bytes.size(), "the file cannot hold {} trees", trees);
  feature_count = checked_feature_count(in_.take<int32_t>());
  in_.take<uint8_t>();  // The kind of task, which the rest implies.
  averages = in_.take<uint8_t>() != 0;
  version[0] == 4 ? read_header(trees) : read_old_header(trees);
  skip_optional_fields();
}

void Checkpoint::read_header(uint64_t trees) {
  const auto targets = in_.take<int32_t>();
  const auto classes = in_.take_list<int32_t>();
  const auto shape = in_.take_list<int32_t>();
  const auto tree_targets = in_.take_list<int32_t>();
  const auto tree_classes = in_.take_list<int32_t>();
  link = in_.take_text();
  sigmoid_slope = in_.take<float>();
  path_length = in_.take<float>();
  base_scores = in_.take_list<double>();
  in_.take_text();  // Attributes, which play no part in scoring.

  check_model(targets > 0 && targets == std::ssize(classes) && shape.size() == 2 &&
                  tree_targets.size() == trees && tree_classes.size() == trees,
              "the header's lists have the wrong lengths");
  has_classes = std::ranges::max(classes) > 1;
  if (has_classes && targets > 1)
    fail(ErrorCode::Unsupported,
         "several targets that each have several classes are not supported");
  const int32_t outputs = checked_output_count(has_classes ? classes[0] : targets);
  check_model(std::ssize(base_scores) == outputs, "there are {} base scores for {} outputs",
              base_scores.size(), outputs);
  leaf_width = checked_output_count(int64_t{shape[0]} * shape[1]);
  // A tree that adds to every class or target has -1 for it.
  for (const int32_t output : has_classes ? tree_classes : tree_targets)
    tree_outputs.push_back(std::max(output, 0));
}

void Checkpoint::read_old_header(uint64_t trees) {
  const auto task = in_.take<OldTask>();
  const std::string_view name = in_.take_bytes(256);
  link = name.substr(0, name.find('\0'));
  sigmoid_slope = in_.take<float>();
  if (version >= std::array{2, 2, 0}) path_length = in_.take<float>();
  base_scores.assign(checked_output_count(task.classes), in_.take<float>());
  has_classes = task.classes > 1;
  leaf_width = checked_output_count(task.leaf_width);
  for (uint64_t i = 0; i < trees; ++i)
    tree_outputs.push_back(task.has_trees_by_class != 0 ? static_cast<int32_t>(i % task.classes)
                                                        : 0);
}

void Checkpoint::skip_optional_fields() {
  for (int32_t left = version[0] >= 3 ? in_.take<int32_t>() : 0; left > 0; --left) {
    in_.take_text();
    const auto size = in_.take<uint64_t>();
    in_.take_bytes(in_.take<uint64_t>(), size);
  }
}

std::vector<double> Checkpoint::take_reals() {
  if (type == NumberType::Float64) return in_.take_list<double>();
  const auto narrow = in_.take_list<float>();
  return {narrow.begin(), narrow.end()};
}

void Checkpoint::read_nodes(Nodes& nodes, size_t count) {
  nodes.kinds = in_.take_list<SplitKind>();
  check_model(nodes.kinds.size() == count, "a tree has {} nodes, not {}", nodes.kinds.size(),
              count);
  nodes.left = in_.take_list<int32_t>();
  nodes.right = in_.take_list<int32_t>();
  nodes.features = in_.take_list<int32_t>();
  nodes.missing_goes_left = in_.take_list<uint8_t>();
  nodes.leaf_values = take_reals();
  nodes.thresholds = take_reals();
  nodes.comparisons = in_.take_list<Comparison>();
  nodes.categories_go_right = in_.take_list<uint8_t>();
  nodes.leaf_vectors = take_reals();
  nodes.vector_starts = in_.take_list<uint64_t>();
  nodes.vector_ends = in_.take_list<uint64_t>();
  nodes.categories = in_.take_list<uint32_t>();
  nodes.category_starts = in_.take_list<uint64_t>();
  nodes.category_ends = in_.take_list<uint64_t>();

  // A cover is the sum of the hessians or, failing that, the count of rows.
  nodes.covers.resize(count);
  const auto take_covers = [&]<class T>(T) {
    const auto values = in_.take_list<T>();
    const auto is_given = in_.take_list<uint8_t>();
    for (size_t i = 0; i < std::min({count, values.size(), is_given.size()}); ++i) {
      if (is_given[i] != 0) nodes.covers[i] = static_cast<double>(values[i]);
    }
  };
  take_covers(uint64_t{});
  take_covers(double{});
  in_.take_list<double>();  // The gains, and which nodes have one.
  in_.take_list<uint8_t>();
}

void Checkpoint::read_old_nodes(Nodes& nodes) {
  if (type == NumberType::Float64)
    spread(in_.take_list<OldNode<double>>(), nodes);
  else
    spread(in_.take_list<OldNode<float>>(), nodes);
  nodes.leaf_vectors = take_reals();
  nodes.vector_starts = in_.take_list<uint64_t>();
  nodes.vector_ends = in_.take_list<uint64_t>();
  nodes.categories = in_.take_list<uint32_t>();
  const auto bounds = in_.take_list<uint64_t>();
  check_model(!bounds.empty(), "a tree's categories have no bounds");
  nodes.category_starts.assign(bounds.begin(), bounds.end() - 1);
  nodes.category_ends.assign(bounds.begin() + 1, bounds.end());
}

Nodes Checkpoint::next_tree() {
  Nodes nodes;
  const size_t count = in_.take<uint32_t>();
  if (version >= std::array{2, 3, 0}) in_.take<uint8_t>();  // Whether it tests categories.
  version[0] == 4 ? read_nodes(nodes, count) : read_old_nodes(nodes);
  skip_optional_fields();  // Those of the tree, and then those of its nodes.
  skip_optional_fields();
  const auto all_fit = [&](const auto&... lists) { return ((lists.size() == count) && ...); };
  check_model(all_fit(nodes.kinds, nodes.left, nodes.right, nodes.features, nodes.missing_goes_left,
                      nodes.thresholds, nodes.comparisons, nodes.leaf_values, nodes.vector_starts,
                      nodes.vector_ends, nodes.category_starts, nodes.category_ends,
                      nodes.categories_go_right),
              "its lists do not all have an item for each of its {} nodes", count);
  return nodes;
}

}  // namespace tael::treelite
