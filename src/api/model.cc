#include "tael/model.h"

#include "api/backends.h"
#include "api/loaded_model.h"
#include "api/ports.h"
#include "api/saving.h"
#include "engine/runner.h"
#include "loader/loader.h"

namespace tael {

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

  loaded->inputs = describe_inputs(loaded->engine->graph());
  loaded->outputs = describe_outputs(loaded->engine->graph());
  return Model(std::move(loaded));
}

const std::vector<TensorInfo>& Model::inputs() const { return loaded_->inputs; }
const std::vector<TensorInfo>& Model::outputs() const { return loaded_->outputs; }

void Model::save(const std::string& path) const {
  refuse_to_replace_other_files(path);
  save_engine(loaded_->whole_graph, path);
}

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
  for (const TensorView& input : inputs) {
    if (input.data == nullptr && byte_size(input.dtype, input.shape) > 0)
      fail(ErrorCode::InvalidArgument, "a tensor's data is null");
  }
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
