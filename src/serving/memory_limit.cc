#include "serving/memory_limit.h"

#include "base/arithmetic.h"
#include "base/strings.h"

namespace tael::serving {
namespace {

constexpr int64_t kMostRows = int64_t{1} << 24;

std::vector<int64_t> smallest_call(const Engine& engine) {
  return std::vector<int64_t>(engine.graph().symbols.size(), 1);
}

}  // namespace

int64_t weight_bytes(const Engine& engine) {
  int64_t bytes = 0;
  try {
    bytes = engine.program().memory_use(smallest_call(engine)).weight_bytes;
  } catch (const Error&) {  // The model takes no call so small.
    for (const Value& value : engine.graph().values)
      bytes += value.constant ? value.constant->buffer().size() : 0;
  }
  return bytes;
}

MemoryLimit::MemoryLimit(std::optional<int64_t> limit, const std::vector<WorkerPlan>& workers) {
  if (!limit) return;
  engine_ = workers[0].engines[0];
  int64_t weights = 0;
  for (const Engine* engine : distinct_engines(workers)) weights += weight_bytes(*engine);
  const auto runners = static_cast<int64_t>(workers.size() * workers[0].engines.size());
  allowance_ = (*limit - weights) / runners;

  // Where lengths vary, one row's need is known only when it comes.
  std::vector<int64_t> symbols = smallest_call(*engine_);
  const auto fits = [&](int64_t rows) {
    symbols[kBatchSymbol] = rows;
    int64_t bytes = 0;
    return !attempt([&] { bytes = working_bytes(symbols); }).ok() || bytes <= allowance_;
  };
  if (allowance_ < 0 || !fits(1)) {
    fail(ErrorCode::Unavailable,
         "the model does not fit in its memory limit of {}: its weights take {}, and each of {} "
         "workers needs room for a row",
         format_bytes(*limit), format_bytes(weights), runners);
  }
  most_work_ = 1;
  while (engine_->batches_rows() && most_work_ < kMostRows && fits(2 * most_work_)) most_work_ *= 2;
}

int64_t MemoryLimit::working_bytes(Symbols symbols) const {
  const Graph& graph = engine_->graph();
  int64_t bytes = engine_->program().memory_use(symbols).scratch_bytes;
  const auto add = [&](ValueId value) {
    const TensorType& type = graph.type(value);
    bytes = checked_add(bytes, byte_size(type.dtype, evaluate(type.dims, symbols)));
  };
  for (const Input& input : graph.inputs) add(input.value);
  for (const Output& output : graph.outputs) add(output.value);
  return bytes;
}

void MemoryLimit::check(const Request& request) const {
  if (engine_ == nullptr || (request.extents.empty() && request.work() <= most_work_)) return;
  const int64_t bytes = working_bytes(request.symbols);
  if (bytes > allowance_) {
    fail(ErrorCode::InvalidArgument,
         "the request needs {}, and the model's memory limit leaves {} for one: send fewer rows",
         format_bytes(bytes), format_bytes(allowance_));
  }
}

}  // namespace tael::serving
