#include "tael/model.h"

#include "api/backends.h"
#include "api/loaded_model.h"
#include "api/saving.h"
#include "engine/runner.h"
#include "loader/loader.h"

namespace tael {
namespace {

TensorInfo describe_tensor(const std::string& name, const TensorType& type) {
  TensorInfo info{.name = name, .dtype = type.dtype};
  for (const Dim& dim : type.dims) info.shape.push_back(dim.is_constant() ? dim.constant() : -1);
  return info;
}

}  // namespace

Model Model::load(const std::string& path, const LoadOptions& options) {
  if (options.table_memory.value_or(0) < 0)
    fail(ErrorCode::InvalidArgument, "table_memory must not be negative");
  const std::shared_ptr<const Backend> backend =
      make_backend(parse_device(options.device), {options.table_memory, options.resident});
  auto loaded = std::make_shared<Loaded>();
  loaded->backend = backend;
  loaded->whole_graph = load_graph(path, {.all_rounds = options.all_rounds,
                                          .missing = options.missing,
                                          .category_columns = options.category_columns,
                                          .extra_outputs = options.extra_outputs,
                                          .op_libraries = options.op_libraries});
  loaded->engine = at_place(path, [&] {
    return std::make_shared<const Engine>(loaded->whole_graph, *backend,
                                          EngineOptions{.outputs = options.outputs});
  });

  const Graph& graph = loaded->engine->graph();
  for (const Input& input : graph.inputs) {
    TensorInfo& info =
        loaded->inputs.emplace_back(describe_tensor(input.name, graph.type(input.value)));
    for (const Column& column : input.columns)
      info.columns.push_back({column.name, column.categories});
  }
  for (const Output& output : graph.outputs) {
    TensorInfo& info =
        loaded->outputs.emplace_back(describe_tensor(output.name, graph.type(output.value)));
    if (info.shape.rank() != 2 || info.shape[1] != output.labels.size()) continue;
    for (const std::string& label : output.labels) info.columns.push_back({label});
  }
  return Model(std::move(loaded));
}

const std::vector<TensorInfo>& Model::inputs() const { return loaded_->inputs; }
const std::vector<TensorInfo>& Model::outputs() const { return loaded_->outputs; }
void Model::save(const std::string& path) const { save_engine(loaded_->whole_graph, path); }

struct Session::Running {
  Runner runner;
  std::span<const RowFault> faults;
  std::vector<int64_t> failed_rows;
};

Session::Session(const Model& model, int threads) {
  if (threads < 1)
    fail(ErrorCode::InvalidArgument, "a session needs at least 1 thread, not {}", threads);
  running_ = std::make_unique<Running>(Running{Runner(model.loaded_->engine, threads)});
}

Session::~Session() = default;
Session::Session(Session&&) noexcept = default;
Session& Session::operator=(Session&&) noexcept = default;

Prediction Session::run(std::span<const TensorView> inputs) {
  auto& [runner, faults, failed_rows] = *running_;
  faults = {};
  failed_rows.clear();
  const Results results = runner.run(inputs);
  faults = results.faults;
  failed_rows.reserve(faults.size());  // So that a later failure allocates nothing.
  for (int64_t row = 0; std::ssize(failed_rows) < results.failed_rows; ++row) {
    if (faults[row] != kNoFault) failed_rows.push_back(row);
  }
  return {results.outputs, failed_rows};
}

std::string Session::failure(int64_t row) const {
  const std::span<const RowFault> faults = running_->faults;
  if (row < 0 || row >= std::ssize(faults) || faults[row] == kNoFault) return {};
  return running_->runner.engine().describe(faults[row]);
}

}  // namespace tael
