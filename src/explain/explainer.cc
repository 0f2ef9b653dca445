#include "explain/explainer.h"

#include <algorithm>
#include <limits>

#include "base/float_mode.h"
#include "base/settings.h"
#include "base/strings.h"
#include "compiler/passes.h"
#include "explain/input_rows.h"
#include "explain/methods.h"
#include "explain/trees/tree_shap.h"
#include "ir/reason_codes.h"

namespace tael {
namespace {

Output choose_explained(const Graph& graph, const std::string& name) {
  check_model(!graph.outputs.empty(), "the model has no output");
  if (!name.empty()) {
    const auto found = std::ranges::find(graph.outputs, name, &Output::name);
    if (found != graph.outputs.end()) return *found;
    fail(ErrorCode::InvalidArgument, "the model has no output {} to explain", in_quotes(name));
  }
  for (const OutputRole role : {OutputRole::Margin, OutputRole::Score}) {
    if (const Output* output = find_output(graph, role)) return *output;
  }
  if (graph.outputs.size() == 1) return graph.outputs.front();
  fail(ErrorCode::InvalidArgument, "the model has several outputs; name the one to explain with {}",
       setting_name("--select", "output"));
}

// Whether the trees of a model with one output each read one field, and no other.
bool is_points_table(const ForestModel& model) {
  const Forest& forest = *model.forest;
  for (size_t tree = 0; tree < forest.trees.size(); ++tree) {
    const TreeNode& root = forest.nodes[forest.trees[tree].root];
    if (root.kind == NodeKind::Leaf || model.column_sources[root.feature].size() != 1) return false;
    for (int32_t i = forest.trees[tree].root; i < forest.end_of_tree(tree); ++i) {
      const TreeNode& node = forest.nodes[i];
      if (node.kind != NodeKind::Leaf && node.feature != root.feature) return false;
    }
  }
  return forest.output_count() == 1 && model.outputs.size() == 1;
}

}  // namespace

std::string_view method_name(ExplainMethod method) {
  switch (method) {
    case ExplainMethod::TreeCover: return "tree_cover";
    case ExplainMethod::TreeReference: return "tree_reference";
    case ExplainMethod::Points: return "points";
    case ExplainMethod::Additive: return "additive";
    case ExplainMethod::ReasonCodes: return "reason_codes";
    case ExplainMethod::Sampled: break;
  }
  return "sampled";
}

Explainer::Explainer(const Graph& graph, const Backend& backend, const ExplainOptions& options)
    : schema_(std::make_unique<const RowSchema>(graph)) {
  const StandardFloatMode float_mode;
  Graph explained = graph;
  explained.outputs = {choose_explained(graph, options.output)};
  const Output* codes = options.by_reason_code ? find_reason_points(graph) : nullptr;
  if (codes != nullptr) explained.outputs.push_back(*codes);
  for (Output& output : explained.outputs) output.on_request = false;
  remove_dead_code(explained);

  const TensorType type = explained.type(explained.outputs[0].value);
  output_ = explained.outputs[0].name;
  output_count_ = static_cast<int32_t>(
      product(type.dims).evaluate(std::vector<int64_t>(graph.symbols.size(), 1)));
  field_count_ = static_cast<int32_t>(schema_->fields().size());
  if (!is_float(type.dtype) || output_count_ == 0) {
    fail(ErrorCode::Unsupported, "the output {} is {}; only scores can be explained",
         in_quotes(output_), graph.describe(type));
  }
  if (codes != nullptr) {
    method_ = ExplainMethod::ReasonCodes;
    field_count_ = static_cast<int32_t>(codes->labels.size());
    attributor_ =
        make_reason_code_attributor(std::make_shared<const Engine>(std::move(explained), backend));
    return;
  }
  const bool has_reference = !options.reference.empty();
  if (has_reference && InputRows(*schema_).count(options.reference) == 0)
    fail(ErrorCode::InvalidArgument, "the reference group has no rows");

  std::optional<ForestModel> model =
      ForestModel::find(explained, *schema_, backend,
                        has_reference ? Combinations::AllFields : Combinations::WholeCategories);
  if (model && graph.format == "Scorecard" && is_points_table(*model)) {
    method_ = ExplainMethod::Points;
    attributor_ = make_points_attributor(std::move(*model), *schema_, options);
  } else if (model && (has_reference || tree_shap::has_covers(*model->forest))) {
    method_ = has_reference ? ExplainMethod::TreeReference : ExplainMethod::TreeCover;
    attributor_ = make_tree_attributor(std::move(*model), *schema_, options);
  } else if (has_reference && is_additive(explained, *schema_, explained.outputs[0].value)) {
    method_ = ExplainMethod::Additive;
    attributor_ =
        make_additive_attributor(std::make_shared<const Engine>(std::move(explained), backend),
                                 *schema_, options, output_count_);
  } else if (has_reference) {
    method_ = ExplainMethod::Sampled;
    attributor_ = make_sampled_attributor(
        std::make_shared<const Engine>(std::move(explained), backend), *schema_, options);
  } else {
    fail(ErrorCode::Unsupported,
         "{}, so explaining it needs a reference group: some typical rows, as {}",
         model ? "this forest's file does not say how many training rows reached each leaf"
               : fmt::format("the output {} is not a plain sum of trees", in_quotes(output_)),
         setting_name("--reference FILE", "reference"));
  }
}

Explainer::~Explainer() = default;

struct ExplainRunner::Scratch {
  InputRows rows;
  std::unique_ptr<Attributor::Context> context;
  std::vector<double> result;
};

ExplainRunner::ExplainRunner(std::shared_ptr<const Explainer> explainer)
    : explainer_(std::move(explainer)),
      scratch_(new Scratch{InputRows(*explainer_->schema_), explainer_->attributor_->make_context(),
                           std::vector<double>(int64_t{explainer_->output_count()} *
                                               (explainer_->field_count() + 1))}) {}

ExplainRunner::ExplainRunner(ExplainRunner&&) noexcept = default;
ExplainRunner::~ExplainRunner() = default;

std::span<const double> ExplainRunner::explain(std::span<const TensorView> inputs, int64_t row) {
  const StandardFloatMode float_mode;
  std::vector<double>& result = scratch_->result;
  std::ranges::fill(result, 0);
  if (!scratch_->context->explain(scratch_->rows.pick(inputs, row), result))
    std::ranges::fill(result, std::numeric_limits<double>::quiet_NaN());
  return result;
}

}  // namespace tael
