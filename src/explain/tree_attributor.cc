#include <map>

#include "explain/methods.h"
#include "explain/trees/tree_shap.h"

namespace tael {
namespace {

class TreeAttributor final : public Attributor {
 public:
  TreeAttributor(ForestModel model, const RowSchema& schema, const ExplainOptions& options)
      : model_(std::move(model)),
        shap_(*model_.forest, set_up_game(schema, options), options.table_bytes) {}

  std::unique_ptr<Context> make_context() const override {
    return std::make_unique<TreeContext>(*this);
  }

 private:
  class TreeContext final : public Context {
   public:
    explicit TreeContext(const TreeAttributor& owner)
        : owner_(owner), reader_(owner.model_), scratch_(owner.shap_.make_scratch()) {}

    bool explain(std::span<const TensorView> row, std::span<double> result) override {
      const auto columns = reader_.read(row);
      if (columns) owner_.share_out(owner_.shap_.values(*columns, scratch_), result);
      return columns.has_value();
    }

   private:
    const TreeAttributor& owner_;
    ColumnReader reader_;
    tree_shap::TreeShap::Scratch scratch_;
  };

  // The columns that come from the same fields, such as those of one one-hot code, are one player.
  tree_shap::Game set_up_game(const RowSchema& schema, const ExplainOptions& options) {
    tree_shap::Game game;
    std::map<FieldSet, int32_t> known;
    for (const FieldSet& fields : model_.column_sources) {
      const auto [player, is_new] = known.emplace(fields, known.size());
      if (is_new) players_.push_back(fields);
      game.player_of_column.push_back(player->second);
    }
    game.player_count = static_cast<int32_t>(players_.size());
    game.wanted_outputs.resize(model_.forest->output_count());
    for (const Scaling& output : model_.outputs) game.wanted_outputs[output.source] = true;
    game.reference = ColumnReader(model_).read_reference(schema, options.reference);
    if (!game.reference.empty())
      game.reference_rows = std::ssize(game.reference) / model_.forest->feature_count;
    return game;
  }

  // A combination's value goes to its fields in equal parts, as in CatBoost. That of a constant
  // column goes to the bias.
  void share_out(std::span<const double> values, std::span<double> result) const {
    const size_t width = result.size() / model_.outputs.size();
    for (const Scaling& output : model_.outputs) {
      double& bias = result[width - 1];
      bias = output.scale * shap_.means()[output.source] + output.offset;
      for (size_t player = 0; player < players_.size(); ++player) {
        const double value = output.scale * values[output.source * players_.size() + player];
        for (const int32_t field : players_[player])
          result[field] += value / players_[player].size();
        if (players_[player].empty()) bias += value;
      }
      result = result.subspan(width);
    }
  }

  ForestModel model_;
  std::vector<FieldSet> players_;
  tree_shap::TreeShap shap_;
};

}  // namespace

std::unique_ptr<Attributor> make_tree_attributor(ForestModel model, const RowSchema& schema,
                                                 const ExplainOptions& options) {
  return std::make_unique<TreeAttributor>(std::move(model), schema, options);
}

}  // namespace tael
