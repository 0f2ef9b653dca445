#include <algorithm>
#include <utility>

#include "server/grpc/inference.pb.h"
#include "server/grpc/rpc.h"
#include "serving/raw_tensor.h"

namespace tael::server::grpc {
namespace {

using Parameters = google::protobuf::RepeatedPtrField<wire::InferParameter>;
using Value = wire::InferParameter::Value;

Parameter parameter_of(const Value& value) {
  switch (value.choice_case()) {
    case Value::kBoolParam: return value.bool_param();
    case Value::kInt64Param: return value.int64_param();
    case Value::kDoubleParam: return value.double_param();
    case Value::kUint64Param:
      return static_cast<int64_t>(std::min<uint64_t>(value.uint64_param(), INT64_MAX));
    default: return std::string_view(value.string_param());
  }
}

TensorParameters tensor_parameters(const Parameters& given) {
  TensorParameters parameters;
  for (const wire::InferParameter& each : given)
    parameters.set(each.key(), parameter_of(each.value()));
  return parameters;
}

Value& add_parameter(const char* key, Parameters& parameters) {
  wire::InferParameter& parameter = *parameters.Add();
  parameter.set_key(key);
  return *parameter.mutable_value();
}

template <class T, class Field>
TensorView read_field(const Field& field, const Shape& shape, serving::Arena& memory) {
  if (field.size() != shape.elements()) {
    fail(ErrorCode::InvalidArgument,
         "the shape {} has {} elements, but the contents of its type {}", format_shape(shape),
         shape.elements(), field.size());
  }
  const MutableTensorView tensor = memory.allocate(dtype_of<T>(), shape);
  std::ranges::transform(field, tensor.values<T>().begin(), [&](const auto& element) -> T {
    if constexpr (std::is_same_v<T, std::string_view>) {
      return memory.copy(element);
    } else {
      if (sizeof(T) < sizeof element && static_cast<T>(element) != element)
        fail(ErrorCode::InvalidArgument, "{} is out of the range of its datatype", element);
      return static_cast<T>(element);
    }
  });
  return tensor;
}

TensorView read_contents(const wire::InferContents& contents, DType dtype, const Shape& shape,
                         serving::Arena& memory) {
  switch (dtype) {
    case DType::Bool: return read_field<bool>(contents.bool_contents(), shape, memory);
    case DType::I8: return read_field<int8_t>(contents.int_contents(), shape, memory);
    case DType::I16: return read_field<int16_t>(contents.int_contents(), shape, memory);
    case DType::I32: return read_field<int32_t>(contents.int_contents(), shape, memory);
    case DType::I64: return read_field<int64_t>(contents.int64_contents(), shape, memory);
    case DType::U8: return read_field<uint8_t>(contents.uint_contents(), shape, memory);
    case DType::U16: return read_field<uint16_t>(contents.uint_contents(), shape, memory);
    case DType::U32: return read_field<uint32_t>(contents.uint_contents(), shape, memory);
    case DType::U64: return read_field<uint64_t>(contents.uint64_contents(), shape, memory);
    case DType::F32: return read_field<float>(contents.fp32_contents(), shape, memory);
    case DType::F64: return read_field<double>(contents.fp64_contents(), shape, memory);
    case DType::String:
      return read_field<std::string_view>(contents.bytes_contents(), shape, memory);
    case DType::F16:
    case DType::BF16: break;
  }
  fail(ErrorCode::InvalidArgument, "FP16 and BF16 come only in raw_input_contents");
}

// `next_raw` counts the entries of raw_input_contents that have been taken.
void read_input(const wire::InferTensor& tensor, const wire::InferRequest& request, int& next_raw,
                InferCall& call) {
  Shape shape;
  for (const int64_t extent : tensor.shape()) append_extent(extent, shape);
  TensorView& input = call.add_input(tensor.name(), tensor.datatype(), shape);
  at_input(tensor.name(), [&] {
    const TensorParameters parameters = tensor_parameters(tensor.parameters());
    if (!parameters.region.empty()) return call.read_from_shared_memory(parameters, input);
    if (request.raw_input_contents_size() == 0) {
      input = read_contents(tensor.contents(), input.dtype, shape, call.memory);
      return;
    }
    if (tensor.contents().ByteSizeLong() > 0)
      fail(ErrorCode::InvalidArgument, "contents and raw_input_contents must not be mixed");
    if (next_raw == request.raw_input_contents_size())
      fail(ErrorCode::InvalidArgument, "raw_input_contents has no entry left for it");
    input = serving::read_raw_tensor(input.dtype, shape, request.raw_input_contents(next_raw++),
                                     call.memory);
  });
}

void decode(const wire::InferRequest& request, InferCall& call) {
  call.choose_model(request.model_name(), request.model_version());
  call.id = request.id();
  for (const wire::InferParameter& parameter : request.parameters())
    call.set_parameter(parameter.key(), parameter_of(parameter.value()));
  int next_raw = 0;
  for (const wire::InferTensor& input : request.inputs())
    read_input(input, request, next_raw, call);
  if (next_raw < request.raw_input_contents_size())
    fail(ErrorCode::InvalidArgument, "raw_input_contents has more entries than there are inputs");
  for (const wire::InferRequest::Output& output : request.outputs())
    call.request_output(output.name(), tensor_parameters(output.parameters()));
}

void encode(const InferCall& call, wire::InferResponse& response) {
  response.set_model_name(call.model().name());
  response.set_model_version(call.model().version_text());
  response.set_id(call.id);
  for (const InferCall::Output& output : call.reply_outputs()) {
    wire::InferTensor& tensor = *response.add_outputs();
    tensor.set_name(call.name_of(output));
    tensor.set_datatype(std::string(serving::datatype_name(output.tensor.dtype)));
    for (const int64_t extent : output.tensor.shape) tensor.add_shape(extent);
    std::string& raw = *response.add_raw_output_contents();  // Clients index these unchecked.
    if (output.region) {
      Parameters& parameters = *tensor.mutable_parameters();
      add_parameter("shared_memory_region", parameters).set_string_param(output.region->name);
      add_parameter("shared_memory_byte_size", parameters).set_int64_param(output.bytes_in_region);
    } else {
      serving::append_raw_tensor(output.tensor, raw);
    }
  }
}

void start(const wire::InferRequest& request, Rpc& rpc, Rpc::Step finish) {
  if (rpc.start(with_terms(rpc.caller, *rpc.headers), [&] { decode(request, rpc); }))
    finish(rpc);
  else
    rpc.next_step = std::move(finish);
}

void infer(Rpc& rpc) {
  start(parse_request<wire::InferRequest>(rpc.request), rpc, [](Rpc& done) {
    done.outcome = done.conclude([&] {
      wire::InferResponse response;
      encode(done, response);
      response.SerializeToString(&done.reply);
    });
  });
}

// A request that fails is answered like any other, and leaves the stream open.
void infer_in_stream(Rpc& rpc) {
  const auto request = parse_request<wire::InferRequest>(rpc.request);
  wire::StreamResponse echo;
  echo.mutable_infer_response()->set_model_name(request.model_name());
  echo.mutable_infer_response()->set_model_version(request.model_version());
  echo.mutable_infer_response()->set_id(request.id());
  start(request, rpc, [reply = std::move(echo)](Rpc& done) mutable {
    wire::InferResponse& response = *reply.mutable_infer_response();
    const Status status = done.conclude([&] { encode(done, response); });
    reply.set_error_message(status.message);
    if (status.retry_after > Duration::zero()) {
      add_parameter("retry_after_ms", *response.mutable_parameters())
          .set_int64_param(
              std::chrono::ceil<std::chrono::milliseconds>(status.retry_after).count());
    }
    add_parameter("triton_final_response", *response.mutable_parameters()).set_bool_param(true);
    reply.SerializeToString(&done.reply);
  });
}

constexpr Method kMethods[] = {
    {"/inference.GRPCInferenceService/ModelInfer", Right::Score, infer},
    {"/inference.GRPCInferenceService/ModelStreamInfer", Right::Score, infer_in_stream,
     Method::Stream},
};

}  // namespace

std::span<const Method> inference_methods() { return kMethods; }

}  // namespace tael::server::grpc
