#include "import/lightgbm/tree.h"

#include <algorithm>
#include <bit>

#include "base/error.h"
#include "import/ensemble/trees.h"

namespace tael::lightgbm {
namespace {

// The parts of a decision_type.
constexpr int32_t kCategorical = 1;
constexpr int32_t kDefaultLeft = 2;
constexpr int32_t kMissingShift = 2;
enum MissingType { kNone, kZero, kNan };

// Numbers the splits first, as the file does, and then the leaves.
class TreeReader {
 public:
  TreeReader(const Section& tree, Forest& forest)
      : forest_(forest),
        values_(tree.numbers<double>("leaf_value", std::max(tree.count("num_leaves"), 1))),
        splits_(static_cast<int32_t>(values_.size()) - 1),
        features_(tree.numbers<int32_t>("split_feature", splits_)),
        thresholds_(tree.numbers<double>("threshold", splits_)),
        decisions_(tree.numbers<int32_t>("decision_type", splits_)),
        left_(tree.numbers<int32_t>("left_child", splits_)),
        right_(tree.numbers<int32_t>("right_child", splits_)) {
    append_covers(tree, "internal_count", splits_);
    append_covers(tree, "leaf_count", values_.size());
    if (const size_t sets = tree.count("num_cat"); sets > 0) read_bit_sets(tree, sets);
    if (tree.has("is_linear") && tree.count("is_linear") != 0) read_linear_leaves(tree);
  }

  size_t node_count() const { return splits_ + values_.size(); }

  TreeNode read(int32_t i) {
    TreeNode node = i < splits_ ? read_split(i) : read_leaf(i - splits_);
    node.cover = covers_[i];
    return node;
  }

 private:
  void append_covers(const Section& tree, std::string_view key, size_t count) {
    const std::vector<double> covers = tree.has(key) && !tree.text(key).empty()
                                           ? tree.numbers<double>(key, count)
                                           : std::vector<double>(count);
    covers_.insert(covers_.end(), covers.begin(), covers.end());
  }

  void read_bit_sets(const Section& tree, size_t sets) {
    set_bounds_ = tree.numbers<int32_t>("cat_boundaries", sets + 1);
    check_model(set_bounds_.front() == 0 && std::ranges::is_sorted(set_bounds_),
                "cat_boundaries must rise from 0");
    set_words_ = tree.numbers<int64_t>("cat_threshold", set_bounds_.back());
    unused_sets_.assign(sets, true);
  }

  void read_linear_leaves(const Section& tree) {
    const auto intercepts = tree.numbers<double>("leaf_const", values_.size());
    const auto counts = tree.numbers<int32_t>("num_features", values_.size());
    const int64_t first = std::ssize(forest_.linear_terms);
    int64_t terms = 0;
    for (size_t i = 0; i < counts.size(); ++i) {
      check_model(counts[i] >= 0, "num_features is negative");
      linear_leaves_.push_back({.number = static_cast<int32_t>(i),
                                .linear = true,
                                .first_term = static_cast<int32_t>(first + terms),
                                .term_count = counts[i],
                                .intercept = intercepts[i]});
      terms += counts[i];
    }
    const auto features = tree.numbers<int32_t>("leaf_features", terms);
    const auto coefficients = tree.numbers<double>("leaf_coeff", terms);
    for (int64_t i = 0; i < terms; ++i) {
      check_model(features[i] >= 0 && features[i] < forest_.feature_count,
                  "a leaf reads feature {}, but the model has {}", features[i],
                  forest_.feature_count);
      forest_.linear_terms.push_back({features[i], coefficients[i]});
    }
  }

  TreeNode read_leaf(int32_t leaf) {
    return make_leaf(forest_, linear_leaves_.empty() ? Leaf{.number = leaf} : linear_leaves_[leaf],
                     values_[leaf]);
  }

  TreeNode read_split(int32_t i) {
    const int32_t missing = decisions_[i] >> kMissingShift;
    if (missing < kNone || missing > kNan)
      fail(ErrorCode::Unsupported, "node {} has the unknown decision_type {}", i, decisions_[i]);
    TreeNode node;
    if ((decisions_[i] & kCategorical) != 0) {
      node = make_members_split(forest_, take_members(thresholds_[i]));  // NaN always goes right.
    } else {
      // A feature that had no missing values in training reads NaN as 0, whatever the default.
      node = {.kind = NodeKind::Threshold,
              .missing_goes_left =
                  missing == kNone ? 0 <= thresholds_[i] : (decisions_[i] & kDefaultLeft) != 0,
              .zero_is_missing = missing == kZero,
              .threshold = thresholds_[i]};
    }
    node.feature = features_[i];
    node.left = node_of(left_[i]);
    node.right = node_of(right_[i]);
    return node;
  }

  int32_t node_of(int32_t child) const {
    check_model(child < splits_ && ~child <= splits_, "the child {} is out of range", child);
    return child >= 0 ? child : splits_ + ~child;
  }

  std::vector<double> take_members(double threshold) {
    check_model(threshold >= 0 && threshold < static_cast<double>(unused_sets_.size()) &&
                    unused_sets_[static_cast<size_t>(threshold)],
                "the set of categories {} is out of range or used twice", threshold);
    const auto set = static_cast<size_t>(threshold);
    unused_sets_[set] = false;
    std::vector<double> members;
    for (int32_t word = set_bounds_[set]; word < set_bounds_[set + 1]; ++word) {
      for (auto bits = static_cast<uint32_t>(set_words_[word]); bits != 0; bits &= bits - 1)
        members.push_back(32.0 * (word - set_bounds_[set]) + std::countr_zero(bits));
    }
    return members;
  }

  Forest& forest_;
  std::vector<double> values_;
  int32_t splits_;
  std::vector<int32_t> features_;
  std::vector<double> thresholds_;  // At a categorical split, the number of its set.
  std::vector<int32_t> decisions_;
  std::vector<int32_t> left_;  // A negative child c is the leaf ~c.
  std::vector<int32_t> right_;
  std::vector<double> covers_;

  std::vector<int32_t> set_bounds_;
  std::vector<int64_t> set_words_;  // 32 bits each.
  std::vector<bool> unused_sets_;

  std::vector<Leaf> linear_leaves_;
};

}  // namespace

void read_tree(const Section& tree, int32_t output, Forest& forest) {
  at_place(fmt::format("tree {}", forest.trees.size()), [&] {
    TreeReader reader(tree, forest);
    append_tree(forest, output, reader.node_count(), [&](int32_t i) { return reader.read(i); });
  });
}

}  // namespace tael::lightgbm
