#include "support/forest_recipe.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <random>

namespace tael {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr double kNan = std::numeric_limits<double>::quiet_NaN();
constexpr double kLargestFloat = std::numeric_limits<float>::max();
constexpr double kSpecial[] = {0.0,    -0.0, kInfinity, -kInfinity, kLargestFloat, -kLargestFloat,
                               1e300,  0.5,  -0.5,      -1e300,     1e-35,         -1e-35,
                               1e-320, 1.0,  -1.0,      -1e-320,    1e-44,         kNan};

class Dice {
 public:
  explicit Dice(uint64_t seed) : engine_(seed) {}

  int below(size_t limit) { return static_cast<int>(engine_() % limit); }
  bool chance(double share) { return below(1'000'000) < share * 1e6; }
  double special() { return kSpecial[below(std::size(kSpecial))]; }
  // Of mixed sizes, so that the order of a sum shows in its bits.
  double value() { return std::ldexp(below(2'000'001) / 1e6 - 1, -below(12)); }

 private:
  std::mt19937_64 engine_;
};

class Grower {
 public:
  Grower(const ForestRecipe& recipe, DType sum_type, uint64_t seed) : recipe_(recipe), dice_(seed) {
    forest_ = {.feature_count = recipe.features,
               .leaf_width = recipe.leaf_width,
               .sum_type = sum_type,
               .aggregate = recipe.aggregate,
               .zero_band = recipe.zero_band,
               .category_rule = recipe.rule};
  }

  Forest grow() && {
    for (int output = 0; output < recipe_.outputs; ++output) forest_.initial.push_back(addend());
    for (int tree = 0; tree < recipe_.trees; ++tree)
      add_tree(tree == 0 ? recipe_.most_leaves : 1 + dice_.below(recipe_.most_leaves));
    return std::move(forest_);
  }

 private:
  double addend() {
    const double value = dice_.chance(0.02) ? -0.0 : dice_.value();
    return forest_.sum_type == DType::F32 ? static_cast<float>(value) : value;
  }

  int32_t add_node() {
    forest_.nodes.push_back({.cover = recipe_.covers ? dice_.below(100) : 0.0});
    return static_cast<int32_t>(forest_.nodes.size()) - 1;
  }

  void add_tree(int leaves) {
    std::vector<int32_t> open = {add_node()};
    forest_.trees.push_back({open[0], dice_.below(recipe_.outputs - recipe_.leaf_width + 1)});
    while (std::ssize(open) < leaves) {
      if (!dice_.chance(recipe_.chain)) std::swap(open[dice_.below(open.size())], open.back());
      const int32_t parent = open.back();
      int32_t children[] = {add_node(), add_node()};
      open.back() = children[0];
      open.push_back(children[1]);
      if (dice_.chance(0.5)) std::swap(children[0], children[1]);
      make_split(forest_.nodes[parent], children[0], children[1]);
    }
    for (const int32_t node : open) make_leaf(forest_.nodes[node]);
  }

  void make_split(TreeNode& node, int32_t left, int32_t right) {
    node.left = left;
    node.right = right;
    node.feature = dice_.below(recipe_.features);
    node.missing_goes_left = dice_.chance(0.5);
    if (recipe_.categories > 0 && node.feature % 2 == 1 && dice_.chance(0.8))
      return make_members(node);
    node.kind = NodeKind::Threshold;
    node.zero_is_missing = node.feature % 3 == 2 && dice_.chance(0.5);
    const int tenths = dice_.below(recipe_.thresholds) - recipe_.thresholds / 2;
    const double usual = tenths / 10.0;
    node.threshold = node.feature > 0 && dice_.chance(0.1) ? dice_.special() : usual;
  }

  void make_members(TreeNode& node) {
    std::vector<double> members(dice_.below(std::min(recipe_.categories, 200)));
    for (double& member : members) {
      member = dice_.chance(0.02) ? dice_.special() : dice_.below(recipe_.categories) - 2;
      if (std::isnan(member)) member = 3e9;
    }
    std::ranges::sort(members);
    node.kind = NodeKind::Members;
    node.first = static_cast<int32_t>(forest_.members.size());
    node.count = static_cast<int32_t>(members.size());
    forest_.members.insert(forest_.members.end(), members.begin(), members.end());
  }

  void make_leaf(TreeNode& node) {
    node.first = static_cast<int32_t>(forest_.leaves.size());
    Leaf leaf{.number = dice_.below(1'000'000), .linear = recipe_.linear && dice_.chance(0.8)};
    leaf.first_term = static_cast<int32_t>(forest_.linear_terms.size());
    leaf.term_count = leaf.linear ? dice_.below(4) : 0;
    leaf.intercept = dice_.value();
    for (int term = 0; term < leaf.term_count; ++term)
      forest_.linear_terms.push_back({dice_.below(recipe_.features), dice_.value()});
    forest_.leaves.push_back(leaf);
    for (int part = 0; part < recipe_.leaf_width; ++part) forest_.leaf_values.push_back(addend());
  }

  const ForestRecipe& recipe_;
  Dice dice_;
  Forest forest_;
};

}  // namespace

Forest grow_forest(const ForestRecipe& recipe, DType sum_type, uint64_t seed) {
  return Grower(recipe, sum_type, seed).grow();
}

template <class X>
std::vector<X> awkward_rows(const Forest& forest, int rows, uint64_t seed) {
  std::vector<std::vector<double>> landmarks(forest.feature_count,
                                             {forest.zero_band, -forest.zero_band});
  for (const TreeNode& node : forest.nodes) {
    if (node.kind == NodeKind::Threshold) landmarks[node.feature].push_back(node.threshold);
    for (int i = 0; node.kind == NodeKind::Members && i < node.count; i += 7)
      landmarks[node.feature].push_back(forest.members[node.first + i]);
  }
  Dice dice(seed);
  std::vector<X> values;
  for (int i = 0; i < rows * forest.feature_count; ++i) {
    const std::vector<double>& near = landmarks[i % forest.feature_count];
    auto x = static_cast<X>(dice.chance(0.1) ? dice.special() : near[dice.below(near.size())]);
    if (dice.chance(0.4)) x = std::nextafter(x, static_cast<X>(dice.chance(0.5) ? 1e38 : -1e38));
    if (dice.chance(0.1)) x += static_cast<X>(dice.value());
    values.push_back(dice.chance(0.04) ? static_cast<X>(kNan) : x);
  }
  return values;
}

template std::vector<float> awkward_rows(const Forest&, int, uint64_t);
template std::vector<double> awkward_rows(const Forest&, int, uint64_t);

}  // namespace tael
