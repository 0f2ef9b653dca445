#include "tael/explain.h"

#include "api/loaded_model.h"
#include "engine/runner.h"
#include "explain/explainer.h"
#include "table/row_schema.h"

namespace tael {

struct ExplainSession::Running {
  Model model;
  std::shared_ptr<const Explainer> explainer;
  std::vector<std::string> columns;
  ExplainRunner runner{explainer};
  std::vector<int64_t> symbols = std::vector<int64_t>(model.loaded_->whole_graph.symbols.size());
};

ExplainSession::ExplainSession(const Model& model, const AttributionOptions& options) {
  const Graph& graph = model.loaded_->whole_graph;
  const RowSchema schema(graph);
  std::vector<std::string> columns;
  columns.reserve(schema.fields().size());
  for (const Field& field : schema.fields()) columns.push_back(field.name);
  const auto explainer = std::make_shared<const Explainer>(
      graph, *model.loaded_->backend,
      ExplainOptions{.reference = options.reference, .output = options.output});
  running_ = std::make_unique<Running>(model, explainer, std::move(columns));
}

ExplainSession::ExplainSession(const ExplainSession& other)
    : running_(std::make_unique<Running>(other.running_->model, other.running_->explainer,
                                         other.running_->columns)) {}

ExplainSession::~ExplainSession() = default;

const std::vector<std::string>& ExplainSession::columns() const { return running_->columns; }
int32_t ExplainSession::output_count() const { return running_->explainer->output_count(); }

std::span<const double> ExplainSession::explain(std::span<const TensorView> inputs, int64_t row) {
  std::vector<int64_t>& symbols = running_->symbols;
  bind_symbols(running_->model.loaded_->whole_graph, inputs, symbols);
  for (const TensorView& input : inputs) {
    if (input.data == nullptr) fail(ErrorCode::InvalidArgument, "a tensor's data is null");
  }
  return running_->runner.explain(inputs, row);
}

}  // namespace tael
