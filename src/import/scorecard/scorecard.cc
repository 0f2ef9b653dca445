#include "import/scorecard/scorecard.h"

#include <cmath>
#include <limits>

#include "base/strings.h"
#include "import/ensemble/scoring_graph.h"
#include "import/ensemble/trees.h"
#include "import/scorecard/binning.h"
#include "ops/reject.h"

namespace tael {
namespace {

using scorecard::Binning;
using scorecard::Variable;

constexpr double kInfinity = std::numeric_limits<double>::infinity();

// A variable's tree sets missing values aside, then tries each bin of single values, and then
// halves the ranges. A value that no bin holds reaches a leaf of NaN, numbered after the bins.
class TreeBuilder {
 public:
  TreeBuilder(const Variable& variable, int32_t feature, Forest& forest)
      : bins_(variable.bins), feature_(feature), forest_(forest) {}

  void append(const Binning& binning) {
    nodes_.emplace_back();  // The root, which comes first but is made last.
    int32_t present = binning.ranges.empty() ? add_leaf({}) : add_ranges(binning.ranges);
    std::map<int32_t, std::vector<double>> values_by_bin;
    for (const auto& [value, bin] : binning.values) values_by_bin[bin].push_back(value);
    for (auto& [bin, values] : values_by_bin)
      present = add(joined(make_members_split(forest_, std::move(values)), add_leaf(bin), present));
    const int32_t missing = add_leaf(binning.missing);
    nodes_.front() =
        joined({.kind = NodeKind::Threshold, .threshold = kInfinity}, present, missing);
    append_tree(forest_, 0, nodes_.size(), [&](int32_t i) { return nodes_[i]; });
  }

 private:
  int32_t add(const TreeNode& node) {
    nodes_.push_back(node);
    return static_cast<int32_t>(nodes_.size()) - 1;
  }

  TreeNode joined(TreeNode split, int32_t left, int32_t right) const {
    split.feature = feature_;
    split.left = left;
    split.right = right;
    split.cover = nodes_[left].cover + nodes_[right].cover;
    return split;
  }

  int32_t add_leaf(std::optional<int32_t> bin) {
    const Leaf leaf{.number = bin.value_or(static_cast<int32_t>(bins_.size()))};
    TreeNode node = make_leaf(forest_, leaf,
                              bin ? bins_[*bin].points : std::numeric_limits<double>::quiet_NaN());
    node.cover = bin ? bins_[*bin].count.value_or(0) : 0;
    return add(node);
  }

  int32_t add_ranges(std::span<const Binning::Range> ranges) {
    if (ranges.size() == 1) return add_leaf(ranges.front().bin);
    const size_t half = ranges.size() / 2;
    const int32_t left = add_ranges(ranges.first(half));
    const int32_t right = add_ranges(ranges.subspan(half));
    const double below = std::nextafter(ranges[half].low, -kInfinity);
    return add(joined({.kind = NodeKind::Threshold, .threshold = below}, left, right));
  }

  const std::vector<scorecard::Bin>& bins_;
  int32_t feature_;
  Forest& forest_;
  std::vector<TreeNode> nodes_;
};

// The variables in which some value has no bin.
struct Holes {
  std::vector<std::string> missing;
  std::vector<std::string> unlisted;

  std::string reason() const {
    std::string text = "a value falls in no bin of the scorecard";
    if (!missing.empty()) text += fmt::format("; these may not be missing: {}", join(missing));
    if (!unlisted.empty())
      text += fmt::format("; these take only listed values: {}", join(unlisted));
    return text;
  }
};

}  // namespace

bool is_scorecard(std::string_view text) { return scorecard::has_points_header(text); }

Graph import_scorecard(std::string_view text) {
  const scorecard::PointsTable table = scorecard::read_points_table(text);
  Forest forest{.feature_count = checked_feature_count(std::ssize(table.variables)),
                .sum_type = DType::F64,
                .initial = {table.base_points}};
  std::vector<Column> columns;
  Holes holes;
  bool may_have_special_codes = false;
  for (const Variable& variable : table.variables) {
    const Binning binning = scorecard::read_binning(variable);
    TreeBuilder(variable, static_cast<int32_t>(columns.size()), forest).append(binning);
    columns.push_back({.name = variable.name, .categories = binning.categories});
    if (!binning.missing) holes.missing.push_back(variable.name);
    if (binning.ranges.empty()) holes.unlisted.push_back(variable.name);
    may_have_special_codes |= binning.may_have_special_codes;
  }

  Graph graph;
  graph.format = "Scorecard";
  graph.facts = {{"base points", fmt::format("{}", table.base_points)}};
  if (may_have_special_codes) {
    graph.facts.push_back({"special codes",
                           "the table lists none, so no value falls in a bin 'Special'; if there "
                           "are any, write them in its place, as [-9, -8]",
                           true});
  }
  const ValueId features = add_features_input(graph, DType::F64, std::move(columns));
  ValueId points = add_ensemble(graph, features, std::move(forest));
  if (!holes.missing.empty() || !holes.unlisted.empty())
    points = add_reject_nan(graph, points, holes.reason());
  name_nodes(graph, 0, "points");
  add_score_outputs(graph, points, points);
  return graph;
}

}  // namespace tael
