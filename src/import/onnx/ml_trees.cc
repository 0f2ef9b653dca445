#include "import/onnx/ml_trees.h"

#include <algorithm>
#include <cmath>
#include <limits>

namespace tael::onnx {
namespace {

using Entry = TreeList::Entry;
using Mode = TreeList::Mode;

constexpr double kInfinity = std::numeric_limits<double>::infinity();

// Shared subtrees are copied, and sparse leaves filled out. Real files grow far less than this.
constexpr size_t kMostGrowth = 16;
constexpr size_t kAllowance = 1 << 18;

// The threshold of x <= t that agrees with x < `limit`. NaN is the one that nothing passes.
double just_below(double limit) {
  return limit == -kInfinity ? std::nan("") : std::nextafter(limit, -kInfinity);
}

class Planter {
 public:
  Planter(const TreeList& list, Forest& forest) : list_(list), forest_(forest) {
    for (const Entry& entry : list.entries)
      budget_ += kMostGrowth * (1 + entry.weights.size() + entry.members.size());
  }

  void plant() {
    for (const size_t root : list_.roots) add_tree(root);
    const bool narrow = std::ranges::all_of(targets_, [](const auto& t) { return t.size() <= 1; });
    forest_.leaf_width = narrow ? 1 : forest_.output_count();
    for (size_t tree = 0; tree < targets_.size(); ++tree) {
      if (narrow && !targets_[tree].empty()) forest_.trees[tree].output = *targets_[tree].begin();
    }
    for (const Entry* leaf : leaves_) add_values(*leaf);
  }

 private:
  // A node that is yet to be added, and the split that leads to it.
  struct Branch {
    size_t entry;
    int32_t parent;
    bool is_left;
  };

  void spend(size_t amount) {
    check_model(amount <= budget_, "its trees loop, or unfold to an absurd size");
    budget_ -= amount;
  }

  void add_tree(size_t root) {
    forest_.trees.push_back({static_cast<int32_t>(forest_.nodes.size())});
    targets_.emplace_back();
    int32_t leaf_number = 0;
    for (std::vector<Branch> pending{{root, -1, false}}; !pending.empty();) {
      spend(1);
      const Branch branch = pending.back();
      pending.pop_back();
      const auto id = static_cast<int32_t>(forest_.nodes.size());
      if (branch.parent >= 0) {
        TreeNode& parent = forest_.nodes[branch.parent];
        (branch.is_left ? parent.left : parent.right) = id;
      }
      const Entry& entry = list_.entries[branch.entry];
      if (entry.mode == Mode::Leaf) {
        add_leaf(entry, leaf_number++);
      } else {
        const auto [left, right] = add_split(entry);
        pending.push_back({right, id, false});
        pending.push_back({left, id, true});
      }
    }
  }

  void add_leaf(const Entry& entry, int32_t number) {
    spend(entry.weights.size());
    for (const TreeList::Weight& weight : entry.weights) {
      check_model(weight.target >= 0 && weight.target < forest_.output_count(),
                  "a leaf adds to output {}, but there are {}", weight.target,
                  forest_.output_count());
      targets_.back().insert(static_cast<int32_t>(weight.target));
    }
    forest_.nodes.push_back({.first = static_cast<int32_t>(forest_.leaves.size())});
    forest_.leaves.push_back({number});
    leaves_.push_back(&entry);
  }

  // Returns the entries to its left and right.
  std::pair<size_t, size_t> add_split(const Entry& entry) {
    check_model(entry.feature >= 0 && entry.feature < forest_.feature_count,
                "a split reads feature {}, but there are {}", entry.feature, forest_.feature_count);
    TreeNode node{.kind = NodeKind::Threshold, .feature = static_cast<int32_t>(entry.feature)};
    // Without the flag NaN is simply compared, and passes only "not equal".
    bool missing_is_true = entry.missing_is_true || entry.mode == Mode::NotEqual;
    size_t if_false = entry.if_false;
    bool true_is_left = true;
    if (entry.mode >= Mode::Equal) {
      std::vector<double> members =
          entry.mode == Mode::Member ? entry.members : std::vector{entry.threshold};
      for (; entry.mode == Mode::Equal && continues(entry, list_.entries[if_false]); spend(1)) {
        members.push_back(list_.entries[if_false].threshold);
        missing_is_true = missing_is_true || list_.entries[if_false].missing_is_true;
        if_false = list_.entries[if_false].if_false;
      }
      set_members(node, std::move(members));
      true_is_left = entry.mode != Mode::NotEqual;
    } else {
      const bool strict = entry.mode == Mode::Less || entry.mode == Mode::GreaterEqual;
      node.threshold = strict ? just_below(entry.threshold) : entry.threshold;
      true_is_left = entry.mode <= Mode::Less || std::isnan(entry.threshold);
    }
    node.missing_goes_left = missing_is_true == true_is_left;
    forest_.nodes.push_back(node);
    return true_is_left ? std::pair(entry.if_true, if_false) : std::pair(if_false, entry.if_true);
  }

  // Converters write a set of categories as a chain of equalities that share their true branch.
  static bool continues(const Entry& first, const Entry& next) {
    return next.mode == Mode::Equal && next.feature == first.feature &&
           next.if_true == first.if_true;
  }

  void set_members(TreeNode& node, std::vector<double> members) {
    spend(members.size());
    std::erase_if(members, [](double x) { return std::isnan(x); });
    std::ranges::sort(members);
    members.erase(std::unique(members.begin(), members.end()), members.end());
    node.kind = NodeKind::Members;
    node.first = static_cast<int32_t>(forest_.members.size());
    node.count = static_cast<int32_t>(members.size());
    forest_.members.insert(forest_.members.end(), members.begin(), members.end());
  }

  void add_values(const Entry& leaf) {
    const size_t width = forest_.leaf_width;
    refuse_if(forest_.aggregate != Aggregate::Sum && leaf.weights.size() != width,
              "a minimum or maximum over leaves that leave out an output");
    spend(width / kMostGrowth);
    const size_t first = forest_.leaf_values.size();
    forest_.leaf_values.resize(first + width);
    for (const TreeList::Weight& weight : leaf.weights) {
      double& value = forest_.leaf_values[first + (width == 1 ? 0 : weight.target)];
      value += weight.value;
      if (forest_.sum_type == DType::F32) value = static_cast<float>(value);
    }
  }

  const TreeList& list_;
  Forest& forest_;
  size_t budget_ = kAllowance;
  std::vector<std::set<int32_t>> targets_;  // The outputs that each tree adds to.
  std::vector<const Entry*> leaves_;
};

}  // namespace

void plant(const TreeList& list, Forest& forest) { Planter(list, forest).plant(); }

}  // namespace tael::onnx
