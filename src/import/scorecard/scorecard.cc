#include "import/scorecard/scorecard.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

#include "base/strings.h"
#include "import/ensemble/scoring_graph.h"
#include "import/ensemble/trees.h"
#include "import/scorecard/binning.h"
#include "import/scorecard/toad.h"
#include "ops/lookup.h"
#include "ops/map.h"
#include "ops/movement.h"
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
    int32_t present =
        binning.ranges.empty() ? add_leaf(binning.unlisted) : add_ranges(binning.ranges);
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
  std::vector<std::string> bounded;
  std::vector<std::string> rounded;

  void note(const std::string& name, const Binning& binning) {
    const std::vector<Binning::Range>& ranges = binning.ranges;
    if (!binning.missing) missing.push_back(name);
    if (ranges.empty() && !binning.unlisted) unlisted.push_back(name);
    if (!ranges.empty() && !(ranges.front().bin && ranges.back().bin))
      bounded.push_back(name);
    else if (std::ranges::any_of(ranges, [](const Binning::Range& range) { return !range.bin; }))
      rounded.push_back(name);
  }

  bool any() const {
    return !missing.empty() || !unlisted.empty() || !bounded.empty() || !rounded.empty();
  }

  std::string rounding() const {
    return fmt::format(
        "optbinning rounded the cut points of {} to two decimals, so a value within 0.005 of one "
        "has "
        "no certain bin. Fit with show_digits=8 or, if a cut point is exact, write a third decimal",
        join(rounded));
  }

  std::string reason() const {
    std::string text = "a value falls in no bin of the scorecard";
    if (!missing.empty()) text += fmt::format("; these may not be missing: {}", join(missing));
    if (!unlisted.empty())
      text += fmt::format("; these take only listed values: {}", join(unlisted));
    if (!bounded.empty()) text += fmt::format("; the bins of these have ends: {}", join(bounded));
    return rounded.empty() ? text : text + "; " + rounding();
  }
};

// Under intercept_based=True, optbinning moves each variable's least points into an intercept, and
// leaves that out of its table.
void refuse_lost_intercept(const scorecard::PointsTable& table) {
  const auto starts_at_zero = [](const Variable& variable) {
    return scorecard::is_from_optbinning(variable) &&
           std::ranges::min(variable.bins, {}, &scorecard::Bin::points).points == 0;
  };
  check_model(
      table.base_points || !std::ranges::all_of(table.variables, starts_at_zero),
      "each variable's least points are 0, as optbinning makes them under "
      "intercept_based=True, and the table lacks the intercept. Add a row whose Variable is "
      "basepoints and whose Points are scorecard.intercept_, or 0 if there is none");
}

// Whether the points have decimals, but no more than two.
bool has_rounded_points(const scorecard::PointsTable& table) {
  bool has_decimals = false;
  for (const Variable& variable : table.variables) {
    for (const scorecard::Bin& bin : variable.bins) {
      if (std::round(bin.points * 100) / 100 != bin.points) return false;
      has_decimals |= std::round(bin.points) != bin.points;
    }
  }
  return has_decimals;
}

// The covariance of points and event rates among each variable's bins, summed. Empty if the table
// has no rates.
std::optional<double> points_by_event_rate(const scorecard::PointsTable& table) {
  double covariance = 0;
  for (const Variable& variable : table.variables) {
    double rows = 0;
    double points = 0;
    double rates = 0;
    double products = 0;
    for (const scorecard::Bin& bin : variable.bins) {
      if (!bin.event_rate) continue;
      const double weight = bin.count.value_or(*bin.event_rate > 0 ? 1 : 0);
      rows += weight;
      points += weight * bin.points;
      rates += weight * *bin.event_rate;
      products += weight * bin.points * *bin.event_rate;
    }
    if (rows > 0) covariance += products / rows - points / rows * rates / rows;
  }
  return covariance == 0 ? std::nullopt : std::optional(covariance);
}

// The forest's columns are the variables, in order. One that has a bin for unlisted texts comes as
// text, since a code could not tell those from a missing value. It is looked up here.
ValueId add_variables(Graph& graph, const std::vector<Column>& columns) {
  const auto is_text = [](const Column& column) {
    return column.unknown == UnknownCategory::Missing;
  };
  if (std::ranges::none_of(columns, is_text)) return add_features_input(graph, DType::F64, columns);
  std::array<std::vector<Column>, 2> by_kind;
  for (int32_t i = 0; i < std::ssize(columns); ++i)
    by_kind[is_text(columns[i]) ? 1 : 0].emplace_back(columns[i]).position = i;
  const ValueId numbers =
      by_kind[0].empty() ? -1 : add_features_input(graph, DType::F64, by_kind[0]);
  const ValueId texts = add_categories_input(graph, by_kind[1]);
  std::vector<ValueId> parts;
  int64_t next_number = 0;
  int64_t next_text = 0;
  for (const Column& column : columns) {
    if (!is_text(column)) {
      parts.push_back(add_slice(graph, numbers, 1, next_number++, 1));
      continue;
    }
    const ValueId keys =
        graph.add_constant(Tensor::of_strings({std::ssize(column.categories)}, column.categories));
    const ValueId text = add_slice(graph, texts, 1, next_text++, 1);
    parts.push_back(add_cast(graph, add_lookup(graph, text, keys, false), DType::F64));
  }
  return add_concat(graph, parts, 1);
}

Graph import_points(const scorecard::PointsTable& table) {
  refuse_lost_intercept(table);
  const double base_points = table.base_points.value_or(0);
  Forest forest{.feature_count = checked_feature_count(std::ssize(table.variables)),
                .sum_type = DType::F64,
                .initial = {base_points}};
  std::vector<Column> columns;
  Holes holes;
  bool may_have_special_codes = false;
  for (const Variable& variable : table.variables) {
    const Binning binning = table.is_from_toad ? scorecard::read_toad_binning(variable)
                                               : scorecard::read_binning(variable);
    TreeBuilder(variable, static_cast<int32_t>(columns.size()), forest).append(binning);
    columns.push_back({.name = variable.name, .categories = binning.categories});
    if (binning.unlisted) columns.back().unknown = UnknownCategory::Missing;
    holes.note(variable.name, binning);
    may_have_special_codes |= binning.may_have_special_codes;
  }

  Graph graph;
  graph.format = "Scorecard";
  graph.facts = {{"base points", fmt::format("{}", base_points)}};
  if (const std::optional<double> covariance = points_by_event_rate(table)) {
    // higher_is_better() reads this fact.
    graph.facts.push_back({"direction",
                           *covariance > 0
                               ? "higher is worse: points rise with the event rate"
                               : "higher is better: points fall as the event rate rises",
                           *covariance > 0});
  }
  if (!holes.rounded.empty()) graph.facts.push_back({"cut points", holes.rounding(), true});
  if (table.is_from_toad && has_rounded_points(table)) {
    graph.facts.push_back({"points",
                           "toad rounded them to two decimals, so a score differs a little from "
                           "predict()'s; export(decimal=10) keeps them whole",
                           true});
  }
  if (may_have_special_codes) {
    graph.facts.push_back({"special codes",
                           "the table lists none, so no value falls in a bin 'Special'; if there "
                           "are any, write them in its place, as [-9, -8]",
                           true});
  }
  const ValueId features = add_variables(graph, columns);
  ValueId points = add_ensemble(graph, features, std::move(forest));
  if (holes.any()) points = add_reject_nan(graph, points, holes.reason());
  name_nodes(graph, 0, "points");
  add_score_outputs(graph, points, points);
  return graph;
}

}  // namespace

bool is_scorecard(std::string_view text) { return scorecard::has_points_header(text); }

Graph import_scorecard(std::string_view text) {
  return import_points(scorecard::read_points_table(text));
}

bool is_scorecard(const Element& root) { return scorecard::is_toad_document(root); }

Graph import_scorecard(const Element& root) {
  return import_points(scorecard::read_toad_document(root));
}

}  // namespace tael
