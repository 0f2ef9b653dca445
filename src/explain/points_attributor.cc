#include <cmath>
#include <map>

#include "explain/input_rows.h"
#include "explain/methods.h"
#include "ops/forest.h"

namespace tael {
namespace {

// NaN for a value that falls in no bin.
double points_of(const Forest& forest, const Tree& tree, std::span<const double> columns) {
  const TreeNode* node = &forest.nodes[tree.root];
  while (node->kind != NodeKind::Leaf)
    node =
        &forest.nodes[goes_left(forest, *node, columns[node->feature]) ? node->left : node->right];
  return forest.leaf_values[node->first];
}

// Bins weigh as the table counts them, or equally if it does not.
double mean_over_bins(const Forest& forest, size_t tree) {
  std::map<int32_t, const TreeNode*> bins;  // A bin may have several leaves.
  bool counted = false;
  for (int32_t i = forest.trees[tree].root; i < forest.end_of_tree(tree); ++i) {
    const TreeNode& node = forest.nodes[i];
    if (node.kind != NodeKind::Leaf || std::isnan(forest.leaf_values[node.first])) continue;
    bins[forest.leaves[node.first].number] = &node;
    counted |= node.cover > 0;
  }
  double points = 0;
  double weight = 0;
  for (const auto& [number, leaf] : bins) {
    points += (counted ? leaf->cover : 1) * forest.leaf_values[leaf->first];
    weight += counted ? leaf->cover : 1;
  }
  return points / weight;
}

// Measured from the first row's points, so that where all rows agree the mean is exactly those.
double mean_over_rows(const Forest& forest, const Tree& tree, std::span<const double> rows) {
  const int64_t count = std::ssize(rows) / forest.feature_count;
  const double first = points_of(forest, tree, rows);
  double excess = 0;
  for (int64_t row = 0; row < count; ++row) {
    excess += points_of(forest, tree, rows.subspan(row * forest.feature_count)) - first;
    if (std::isnan(excess)) refuse_reference_row(row);
  }
  return first + excess / count;
}

class PointsAttributor final : public Attributor {
 public:
  PointsAttributor(ForestModel model, const RowSchema& schema, const ExplainOptions& options)
      : model_(std::move(model)), total_(model_.forest->initial[0]) {
    const Forest& forest = *model_.forest;
    const std::vector<double> rows = ColumnReader(model_).read_reference(schema, options.reference);
    for (size_t tree = 0; tree < forest.trees.size(); ++tree) {
      means_.push_back(rows.empty() ? mean_over_bins(forest, tree)
                                    : mean_over_rows(forest, forest.trees[tree], rows));
      total_ += means_.back();
    }
  }

  std::unique_ptr<Context> make_context() const override {
    return std::make_unique<PointsContext>(*this);
  }

 private:
  class PointsContext final : public Context {
   public:
    explicit PointsContext(const PointsAttributor& owner) : owner_(owner), reader_(owner.model_) {}

    bool explain(std::span<const TensorView> row, std::span<double> result) override {
      const auto columns = reader_.read(row);
      return columns && owner_.subtract_means(*columns, result);
    }

   private:
    const PointsAttributor& owner_;
    ColumnReader reader_;
  };

  bool subtract_means(std::span<const double> columns, std::span<double> result) const {
    const Forest& forest = *model_.forest;
    const Scaling& output = model_.outputs[0];
    for (size_t i = 0; i < forest.trees.size(); ++i) {
      const double points = points_of(forest, forest.trees[i], columns);
      if (std::isnan(points)) return false;
      const int32_t column = forest.nodes[forest.trees[i].root].feature;
      result[model_.column_sources[column][0]] += output.scale * (points - means_[i]);
    }
    result.back() = output.scale * total_ + output.offset;
    return true;
  }

  ForestModel model_;
  std::vector<double> means_;  // By tree.
  double total_;
};

}  // namespace

std::unique_ptr<Attributor> make_points_attributor(ForestModel model, const RowSchema& schema,
                                                   const ExplainOptions& options) {
  return std::make_unique<PointsAttributor>(std::move(model), schema, options);
}

}  // namespace tael
