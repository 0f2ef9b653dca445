#include "import/xgboost/tree.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "base/arithmetic.h"
#include "import/ensemble/trees.h"

namespace tael::xgboost {
namespace {

constexpr int32_t kCategoryLimit = 1 << 24;  // From here on, float32 skips integers.

// The t for which x <= t is the same test as x < condition, for every float32 x.
double inclusive_threshold(float condition) {
  constexpr float kLowest = -std::numeric_limits<float>::infinity();
  return condition == kLowest ? std::numeric_limits<double>::quiet_NaN()
                              : std::nextafter(condition, kLowest);
}

template <class T>
std::vector<T> numbers_or_zeros(const Element& tree, std::string_view key, size_t count) {
  const std::optional<Element> list = tree.find(key);
  return list && list->size() > 0 ? list->numbers<T>(count) : std::vector<T>(count);
}

class TreeReader {
 public:
  TreeReader(const Element& tree, const Version& version, float weight, Forest& forest)
      : forest_(forest),
        weight_(weight),
        unseen_codes_are_missing_(version >= Version{1, 6, 0} && version <= Version{1, 7, 2}),
        left_(tree["left_children"].numbers<int32_t>()),
        right_(tree["right_children"].numbers<int32_t>(node_count())),
        features_(tree["split_indices"].numbers<int32_t>(node_count())),
        conditions_(tree["split_conditions"].numbers<float>(node_count())),
        default_left_(tree["default_left"].numbers<int32_t>(node_count())),
        split_types_(numbers_or_zeros<int32_t>(tree, "split_type", node_count())),
        covers_(numbers_or_zeros<float>(tree, "sum_hessian", node_count())) {
    if (std::ranges::count(split_types_, 1) > 0) read_categories(tree);
    if (forest.leaf_width > 1) {
      const std::optional<Element> by_leaf = tree.find("leaf_weights");
      vectors_by_leaf_ = by_leaf.has_value();
      vectors_ = (by_leaf ? *by_leaf : tree["base_weights"]).numbers<float>();
    }
  }

  size_t node_count() const { return left_.size(); }

  TreeNode read(int32_t i) {
    TreeNode node = left_[i] == -1 ? read_leaf(i) : read_split(i);
    node.cover = covers_[i];
    return node;
  }

 private:
  void read_categories(const Element& tree) {
    codes_ = tree["categories"].numbers<int32_t>();
    const auto nodes = tree["categories_nodes"].numbers<int32_t>();
    const auto starts = tree["categories_segments"].numbers<int32_t>(nodes.size());
    const auto sizes = tree["categories_sizes"].numbers<int32_t>(nodes.size());
    tree["categories"].check(
        std::ranges::all_of(codes_,
                            [](int32_t code) { return code >= 0 && code < kCategoryLimit; }),
        "expected codes from 0 up to {}", kCategoryLimit);
    codes_by_node_.resize(node_count());
    int64_t end = 0;
    for (size_t i = 0; i < nodes.size(); ++i) {
      tree.check(nodes[i] >= 0 && nodes[i] < node_count() && starts[i] >= end && sizes[i] >= 0 &&
                     int64_t{starts[i]} + sizes[i] <= std::ssize(codes_),
                 "the categories of node {} are out of range", nodes[i]);
      codes_by_node_[nodes[i]] = std::span(codes_).subspan(starts[i], sizes[i]);
      end = int64_t{starts[i]} + sizes[i];
    }
  }

  TreeNode read_leaf(int32_t i) {
    const int64_t width = forest_.leaf_width;
    if (width == 1) return make_leaf(forest_, {.number = i}, conditions_[i] * weight_);
    const int64_t slot = vectors_by_leaf_ ? right_[i] : i;
    const int64_t slots = std::ssize(vectors_) / width;
    check_model(slot >= 0 && slot < slots && ++vector_leaves_ <= slots, "leaf {} has no values", i);
    std::vector<double> values(width);
    for (int64_t k = 0; k < width; ++k) values[k] = vectors_[slot * width + k] * weight_;
    return make_leaf(forest_, {.number = i}, values);
  }

  TreeNode read_split(int32_t i) {
    if (split_types_[i] != 0 && split_types_[i] != 1)
      fail(ErrorCode::Unsupported, "node {} has the unknown split type {}", i, split_types_[i]);
    const bool default_left = default_left_[i] != 0;
    TreeNode node;
    bool mirrored = false;
    if (split_types_[i] == 0) {
      node = {.kind = NodeKind::Threshold, .threshold = inclusive_threshold(conditions_[i])};
    } else {
      check_model(codes_by_node_[i].has_value(), "node {} has no categories", i);
      const std::span<const int32_t> codes = *codes_by_node_[i];
      // XGBoost sends the listed codes right, and a Members node sends its own left.
      mirrored = default_left || !unseen_codes_are_missing_;
      node = make_members_split(
          forest_, mirrored ? std::vector<double>(codes.begin(), codes.end()) : unlisted(codes));
    }
    node.feature = features_[i];
    node.left = mirrored ? right_[i] : left_[i];
    node.right = mirrored ? left_[i] : right_[i];
    node.missing_goes_left = default_left != mirrored;
    return node;
  }

  // The codes that are clear in the smallest bit set of whole words that holds these.
  std::vector<double> unlisted(std::span<const int32_t> codes) const {
    const int64_t bits = codes.empty() ? 0 : round_up(std::ranges::max(codes) + 1, 32);
    if (std::ssize(forest_.members) + bits > kCategoryLimit / 2) {
      fail(ErrorCode::Unsupported,
           "the category codes are too large for a model of XGBoost 1.6 to 1.7.2: load it in a "
           "later XGBoost and save it again");
    }
    std::vector<bool> listed(bits);
    for (const int32_t code : codes) listed[code] = true;
    std::vector<double> others;
    for (int32_t code = 0; code < bits; ++code) {
      if (!listed[code]) others.push_back(code);
    }
    return others;
  }

  Forest& forest_;
  float weight_;
  bool unseen_codes_are_missing_;  // Negative codes, and those beyond the node's bit set.

  std::vector<int32_t> left_;
  std::vector<int32_t> right_;
  std::vector<int32_t> features_;
  std::vector<float> conditions_;  // At a scalar leaf, its value.
  std::vector<int32_t> default_left_;
  std::vector<int32_t> split_types_;
  std::vector<float> covers_;

  std::vector<int32_t> codes_;
  std::vector<std::optional<std::span<const int32_t>>> codes_by_node_;

  std::vector<float> vectors_;
  bool vectors_by_leaf_ = false;  // From 3.2 a leaf's right child is the place of its vector.
  int64_t vector_leaves_ = 0;
};

}  // namespace

int32_t leaf_width(const Element& tree) {
  const std::optional<Element> width = tree["tree_param"].find("size_leaf_vector");
  return width ? std::max(width->number<int32_t>(), 1) : 1;
}

void read_tree(const Element& tree, const Version& version, int32_t output, float weight,
               Forest& forest) {
  if (leaf_width(tree) != forest.leaf_width) {
    tree.reject("trees with vector leaves and trees with scalar leaves cannot be mixed",
                ErrorCode::Unsupported);
  }
  TreeReader reader(tree, version, weight, forest);
  tree.blame([&] {
    append_tree(forest, output, reader.node_count(), [&](int32_t i) { return reader.read(i); });
  });
}

}  // namespace tael::xgboost
