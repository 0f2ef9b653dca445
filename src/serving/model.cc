#include "serving/model.h"

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "engine/device_loss.h"
#include "table/row_schema.h"

namespace tael::serving {
namespace {

Graph graph_of_inputs(const Signature& signature) {
  Graph graph;
  for (const TensorSpec& spec : signature.inputs) {
    Dims dims;
    for (const int64_t extent : spec.shape) {
      const char* symbol = dims.empty() ? "batch" : "length";
      dims.push_back(extent == kAnyExtent ? graph.symbol(symbol) : Dim(extent));
    }
    graph.add_input(spec.name, {spec.dtype, dims}, spec.columns);
  }
  return graph;
}

}  // namespace

Model::Model(Identity identity, Signature signature)
    : identity_(std::move(identity)),
      name_(identity_.config.name()),
      version_text_(std::to_string(identity_.version)),
      signature_(std::move(signature)) {
  why_no_rows_ = attempt([&] {
                   row_schema_ = std::make_shared<const RowSchema>(graph_of_inputs(signature_));
                 }).message;
}

Status Model::readiness() const {
  const std::optional<std::string> loss = device_loss();
  const auto is_on_gpu = [](const Memory& held) { return held.device.kind == Device::Kind::Cuda; };
  if (loss && std::ranges::any_of(memory(), is_on_gpu)) return {Status::Unavailable, *loss};
  return {};
}

const RowSchema& Model::row_schema() const {
  if (row_schema_ == nullptr)
    fail(ErrorCode::InvalidArgument, "the model '{}' takes no rows: {}", name_, why_no_rows_);
  return *row_schema_;
}

bool Model::submit(Request& request, bool may_run_here) {
  request.submitted = Clock::now();
  try {
    if (!request.terms.sequence.id.empty() && !keeps_sequences()) {
      fail(ErrorCode::Unsupported,
           "the model '{}' takes no sequence_id: only one with sequence_batching keeps state",
           name_);
    }
    check_inputs(request);
    if (!start(request, may_run_here)) return false;
  } catch (const std::exception& exception) {
    request.status = status_of(exception);
  }
  record(request);
  return true;
}

void Model::check_inputs(Request& request) const {
  if (request.inputs.size() != signature_.inputs.size()) {
    fail(ErrorCode::InvalidArgument, "expected {} inputs but got {} inputs for model '{}'",
         signature_.inputs.size(), request.inputs.size(), name_);
  }
  request.rows = 1;
  bool knows_rows = false;
  for (size_t i = 0; i < request.inputs.size(); ++i) {
    if (request.omits(i)) continue;
    const TensorSpec& spec = signature_.inputs[i];
    const TensorView& input = request.inputs[i];
    if (input.dtype != spec.dtype && !(spec.either_float && is_float(input.dtype))) {
      fail(ErrorCode::InvalidArgument,
           "inference input '{}' data-type is '{}', but model '{}' expects '{}'", spec.name,
           datatype_name(input.dtype), name_, datatype_name(spec.dtype));
    }
    if (!spec.admits(input.shape)) {
      fail(ErrorCode::InvalidArgument,
           "unexpected shape for input '{}' for model '{}'. Expected {}, got {}", spec.name, name_,
           format_shape(spec.shape), format_shape(input.shape));
    }
    if (signature_.max_rows == 0) continue;
    if (std::exchange(knows_rows, true) && input.shape[0] != request.rows) {
      fail(
          ErrorCode::InvalidArgument,
          "input '{}' batch size does not match other inputs for '{}': it has {} rows, and they {}",
          spec.name, name_, input.shape[0], request.rows);
    }
    request.rows = input.shape[0];
  }
  if (signature_.max_rows > 0 && request.rows > signature_.max_rows) {
    fail(ErrorCode::InvalidArgument, "inference request batch-size must be <= {} for '{}'",
         signature_.max_rows, name_);
  }
}

void Model::finish(Request& request) {
  record(request);
  request.on_done();
}

void Model::record(const Request& request) {
  ModelStats& stats = *identity_.stats;
  if (request.status.ok())
    stats.record_success(request.rows, request.submitted, request.started, request.ended,
                         request.times);
  else
    stats.record_failure(request.status.code, Clock::now() - request.submitted);
}

}  // namespace tael::serving
