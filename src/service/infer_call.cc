#include "service/infer_call.h"

#include <algorithm>

#include "base/arithmetic.h"
#include "base/strings.h"
#include "net/connection.h"
#include "service/classification.h"
#include "serving/raw_tensor.h"
#include "telemetry/log.h"

namespace tael::service {

using serving::find_tensor;

void append_extent(int64_t extent, Shape& shape) {
  if (extent < 0) fail(ErrorCode::InvalidArgument, "a shape cannot hold {}", extent);
  if (shape.rank() == Shape::kMaxRank)
    fail(ErrorCode::InvalidArgument, "a shape has at most {} axes", Shape::kMaxRank);
  shape.push_back(extent);
}

bool InferCall::start(const Caller& caller, FunctionRef<void()> decode) {
  terms = {.tenant = caller.tenant, .deadline = caller.deadline};
  received_ = caller.received;
  trace_ = service_.tracer.begin(caller.trace);
  status = service_.accounts.admit(caller.tenant, received_);
  if (status.ok()) {
    status = attempt([&] {
      decode();
      check_complete();
    });
  }
  reached_model_ = status.ok();
  bytes_held_elsewhere += std::ssize(id);
  return !reached_model_ || model_->submit(*this, true);
}

void InferCall::choose_model(std::string_view name, std::string_view version) {
  model_ = service_.find_model(name, version);
  inputs.resize(model_->signature().inputs.size());
  omitted.assign(inputs.size(), true);
}

void InferCall::set_parameter(std::string_view name, const Parameter& value) {
  parameters_.set(name, value, terms);
}

TensorView& InferCall::add_input(std::string_view name, std::string_view datatype,
                                 const Shape& shape) {
  const std::optional<DType> dtype = serving::parse_datatype(datatype);
  if (!dtype) {
    fail(ErrorCode::InvalidArgument,
         "the input '{}' has the datatype '{}': expected one like FP32, INT64 or BYTES", name,
         datatype);
  }
  return add_input(name, *dtype, shape);
}

TensorView& InferCall::add_input(std::string_view name, DType dtype, const Shape& shape) {
  const int index = find_tensor(model_->signature().inputs, name);
  if (index < 0) {
    fail(ErrorCode::InvalidArgument,
         "unexpected inference input '{}' for model '{}', which takes {}", name, model_->name(),
         list_names(model_->signature().inputs));
  }
  if (!omitted[index]) fail(ErrorCode::InvalidArgument, "the input '{}' is given twice", name);
  omitted[index] = false;
  input_bytes_ = checked_add(input_bytes_, byte_size(dtype, shape));
  if (input_bytes_ > service_.max_tensor_bytes) {
    fail(ErrorCode::InvalidArgument, "the input '{}' of shape {} takes the request over {}", name,
         format_shape(shape), format_bytes(service_.max_tensor_bytes));
  }
  return inputs[index] = {dtype, shape};
}

void InferCall::check_complete() const {
  const std::vector<serving::TensorSpec>& specs = model_->signature().inputs;
  for (size_t i = 0; i < specs.size(); ++i) {
    if (!omitted[i] || specs[i].optional) continue;
    fail(ErrorCode::InvalidArgument,
         "expected {} inputs but got {} inputs for model '{}': '{}' is missing", specs.size(),
         std::count(omitted.begin(), omitted.end(), false), model_->name(), specs[i].name);
  }
}

Region InferCall::region_of(const TensorParameters& parameters) const {
  if (!parameters.region_size)
    fail(ErrorCode::InvalidArgument, "shared_memory_region needs shared_memory_byte_size");
  return service_.shared_memory.find(terms.tenant, parameters.region)
      .part(parameters.region_offset, *parameters.region_size);
}

void InferCall::read_from_shared_memory(const TensorParameters& parameters, TensorView& input) {
  const Region region = region_of(parameters);
  if (region.size > service_.max_tensor_bytes) {
    fail(ErrorCode::InvalidArgument, "shared_memory_byte_size is over the limit of {}",
         format_bytes(service_.max_tensor_bytes));
  }
  input = serving::read_raw_tensor(input.dtype, input.shape, region.read(), memory);
}

void InferCall::request_output(std::string_view name, const TensorParameters& parameters) {
  const int index = find_tensor(model_->signature().outputs, name);
  if (index < 0) {
    fail(ErrorCode::InvalidArgument,
         "unexpected inference output '{}' for model '{}', which gives {}", name, model_->name(),
         list_names(model_->signature().outputs));
  }
  if (std::ranges::count(reply_outputs_, index, &Output::index) > 0)
    fail(ErrorCode::InvalidArgument, "the output '{}' is asked for twice", name);
  Output& output = reply_outputs_.emplace_back(Output{index, parameters});
  if (!parameters.region.empty()) output.region = region_of(parameters);
}

void InferCall::prepare_outputs() {
  if (reply_outputs_.empty()) {
    for (int index = 0; index < outputs.size(); ++index) reply_outputs_.push_back({index});
  }
  const serving::Signature& signature = model_->signature();
  for (Output& output : reply_outputs_) {
    output.tensor = outputs[output.index];
    if (output.parameters.top_classes > 0) {
      output.tensor =
          top_classes(output.tensor, signature.max_rows > 0, output.parameters.top_classes,
                      signature.outputs[output.index].labels, memory);
    }
    if (output.region) {
      std::string raw;
      serving::append_raw_tensor(output.tensor, raw);
      output.region->write(raw);
      output.bytes_in_region = raw.size();
    }
  }
}

Status InferCall::conclude(FunctionRef<void()> encode) {
  const bool computed = status.ok();
  if (computed) {
    status = attempt([&] {
      prepare_outputs();
      encode();
    });
  }
  report(computed, Clock::now());

  Status result = std::move(status);
  clear();
  net::clear_and_trim(id);
  model_ = nullptr;
  parameters_ = {};
  input_bytes_ = 0;
  reply_outputs_.clear();
  return result;
}

void InferCall::report(bool computed, TimePoint now) {
  if (computed) model_->stats()->record_translation(submitted - received_, now - ended);
  if (model_ != nullptr && !reached_model_)
    model_->stats()->record_failure(status.code, now - received_);
  service_.accounts.record(terms.tenant, status, computed ? started - submitted : Duration(),
                           now - received_, now);

  const bool is_fault = status.code == Status::Internal;
  const LogLevel severity = is_fault ? LogLevel::Error : LogLevel::Debug;
  if (!trace_.sampled && !logs(severity)) return;
  const std::string model = model_ != nullptr ? model_->name() : "";
  const std::string version = model_ != nullptr ? model_->version_text() : "";
  const std::string& tenant = service_.access.tenancy.tenants[terms.tenant].name;
  const std::string outcome(code_name(status.code));
  log(severity, "request",
      {{"model", model},
       {"version", version},
       {"tenant", tenant},
       {"status", outcome},
       {"ms", fmt::format("{:.3f}", 1e3 * to_seconds(now - received_))},
       {"trace_id", trace_.trace_id}});
  if (!trace_.sampled) return;

  Trace trace{.context = trace_,
              .whole = {"infer", received_, now},
              .attributes = {{"tael.model", model},
                             {"tael.version", version},
                             {"tael.tenant", tenant},
                             {"tael.status", outcome}},
              .failed = !status.ok()};
  if (computed) {
    trace.stages = {{"parse", received_, submitted},
                    {"queue", submitted, started},
                    {"compute", started, ended},
                    {"reply", ended, now}};
  }
  service_.tracer.record(std::move(trace));
}

}  // namespace tael::service
