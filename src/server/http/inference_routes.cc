// Inference in the Open Inference Protocol, with Triton's binary tensors.

#include <algorithm>

#include "server/http/named_rows.h"
#include "server/http/routes.h"
#include "serving/json_tensor.h"
#include "serving/raw_tensor.h"

namespace tael::server::http {
namespace {

using Kind = JsonValue::Kind;

template <class Set>
void read_parameters(const JsonValue& owner, const Set& set) {
  const JsonValue* parameters = owner.find("parameters");
  if (parameters == nullptr) return;
  for (const JsonValue& value : parameters->as_object("'parameters'")) {
    if (value.is(Kind::Bool))
      set(value.key(), Parameter(value.text() == "true"));
    else if (const std::optional<int64_t> integer = value.to_number<int64_t>())
      set(value.key(), Parameter(*integer));
    else if (const std::optional<double> number = value.to_number<double>())
      set(value.key(), Parameter(*number));
    else if (value.is(Kind::String))
      set(value.key(), Parameter(value.text()));
  }
}

TensorParameters tensor_parameters(const JsonValue& tensor) {
  TensorParameters parameters;
  read_parameters(
      tensor, [&](std::string_view name, const Parameter& value) { parameters.set(name, value); });
  return parameters;
}

// Takes the input's bytes, if it has any, off the front of `binary`.
void read_data(const JsonValue& json, std::string_view& binary, InferCall& call,
               TensorView& input) {
  const TensorParameters parameters = tensor_parameters(json);
  const JsonValue* data = json.find("data");
  if ((data != nullptr) + parameters.binary_size.has_value() + !parameters.region.empty() != 1) {
    fail(ErrorCode::InvalidArgument,
         "it needs one of 'data' and the parameters binary_data_size and shared_memory_region");
  }
  if (data != nullptr) {
    input = read_json_tensor({&data, 1}, input.dtype, input.shape, call.memory);
  } else if (parameters.binary_size) {
    if (*parameters.binary_size > binary.size()) {
      fail(ErrorCode::InvalidArgument,
           "binary_data_size is {}, but only {} bytes follow the JSON, whose length the header "
           "Inference-Header-Content-Length gives",
           *parameters.binary_size, binary.size());
    }
    input = serving::read_raw_tensor(input.dtype, input.shape,
                                     binary.substr(0, *parameters.binary_size), call.memory);
    binary.remove_prefix(*parameters.binary_size);
  } else {
    call.read_from_shared_memory(parameters, input);
  }
}

void read_input(const JsonValue& json, std::string_view& binary, InferCall& call) {
  const std::string_view name = json.require("name", "an input").as_string("an input's name");
  Shape shape;
  for (const JsonValue& extent : json.require("shape", "an input").as_array("'shape'"))
    append_extent(extent.as_integer("an extent"), shape);
  TensorView& input =
      call.add_input(name, json.require("datatype", "an input").as_string("'datatype'"), shape);
  at_input(name, [&] { read_data(json, binary, call, input); });
}

void read_request(const JsonValue& request, std::string_view binary, InferCall& call) {
  if (const JsonValue* id = request.as_object("the request").find("id"))
    call.id = id->as_string("'id'");
  read_parameters(request, [&](std::string_view name, const Parameter& value) {
    call.set_parameter(name, value);
  });
  if (const JsonValue* rows = request.find("rows")) {
    if (request.find("inputs"))
      fail(ErrorCode::InvalidArgument, "give 'rows' or 'inputs', not both");
    read_named_rows(elements_of(rows->as_array("'rows'")), call);
  } else {
    for (const JsonValue& input : request.require("inputs", "the request").as_array("'inputs'"))
      read_input(input, binary, call);
  }
  if (!binary.empty())
    fail(ErrorCode::InvalidArgument, "{} bytes of the body belong to no input", binary.size());
  if (const JsonValue* outputs = request.find("outputs")) {
    for (const JsonValue& output : outputs->as_array("'outputs'")) {
      call.request_output(output.require("name", "an output").as_string("an output's name"),
                          tensor_parameters(output));
    }
  }
}

// Triton's raw form: the body is one row of the model's one input, and nothing else.
void read_raw_request(std::string_view body, InferCall& call) {
  const serving::Signature& signature = call.model().signature();
  if (signature.inputs.size() != 1)
    fail(ErrorCode::InvalidArgument, "a raw binary request needs a model with one input");
  const serving::TensorSpec& spec = signature.inputs[0];
  Shape shape = spec.shape;
  if (signature.max_rows > 0) shape[0] = 1;
  if (std::ranges::count(shape, serving::kAnyExtent) > 1)
    fail(ErrorCode::InvalidArgument, "a raw binary request cannot settle two variable axes");
  const bool text = spec.dtype == DType::String;
  const int64_t elements = text ? 1 : body.size() / element_size(spec.dtype);
  const int64_t fixed = std::max<int64_t>(-shape.elements(), 1);
  for (size_t axis = 0; axis < shape.rank(); ++axis) {
    if (shape[axis] == serving::kAnyExtent) shape[axis] = elements / fixed;
  }
  std::string string_element;
  if (text) serving::append_raw_tensor(TensorView::of(&body, {1}), string_element);
  TensorView& input = call.add_input(spec.name, spec.dtype, shape);
  input = serving::read_raw_tensor(spec.dtype, shape, text ? string_element : body, call.memory);
  call.set_parameter("binary_data_output", true);
}

void decode(Exchange& exchange, InferCall& call) {
  call.choose_model(exchange.path.model, exchange.path.version);
  const std::string_view body = exchange.request.body;
  const std::string_view header = exchange.request.headers["inference-header-content-length"];
  if (header.empty()) return read_request(exchange.parse_json(body), {}, call);
  const std::optional<int64_t> length = net::parse_count(header);
  if (!length || *length > body.size()) {
    fail(ErrorCode::InvalidArgument,
         "Inference-Header-Content-Length must be from 0 to the body's length, {}", body.size());
  }
  if (*length == 0) return read_raw_request(body, call);
  read_request(exchange.parse_json(body.substr(0, *length)), body.substr(*length), call);
}

void encode(const InferCall& call, Reply& reply) {
  const auto is_binary = [&](const InferCall::Output& output) {
    return !output.region && output.parameters.binary.value_or(call.parameters().binary_outputs);
  };
  JsonWriter json(reply.body);
  json.begin_object();
  if (!call.id.empty()) json.member("id", call.id);
  json.member("model_name", call.model().name());
  json.member("model_version", call.model().version_text()).key("outputs").begin_array();
  for (const InferCall::Output& output : call.reply_outputs()) {
    json.begin_object().member("name", call.name_of(output));
    json.member("datatype", serving::datatype_name(output.tensor.dtype));
    json.key("shape").array(output.tensor.shape);
    if (is_binary(output)) {
      json.key("parameters").begin_object();
      json.member("binary_data_size", serving::raw_size(output.tensor)).end_object();
    } else if (output.region) {
      json.key("parameters").begin_object().member("shared_memory_region", output.region->name);
      json.member("shared_memory_byte_size", output.bytes_in_region).end_object();
    } else {
      serving::write_flat(output.tensor, json.key("data"));
    }
    json.end_object();
  }
  json.end_array().end_object();

  if (std::ranges::none_of(call.reply_outputs(), is_binary)) return;
  reply.content_type = "application/octet-stream";
  reply.headers.append("Inference-Header-Content-Length: ");
  reply.headers.append(std::to_string(reply.body.size())).append("\r\n");
  for (const InferCall::Output& output : call.reply_outputs()) {
    if (is_binary(output)) serving::append_raw_tensor(output.tensor, reply.body);
  }
}

void infer(Exchange& exchange) {
  exchange.infer([&](InferCall& call) {
    decode(exchange, call);
    return encode;
  });
}

constexpr Route kInferenceRoutes[] = {
    {"POST", "/v2/models/{model}[/versions/{version}]/infer", Right::Score, infer,
     "Run a model on tensors, or on rows with named fields", "InferRequest", "InferResponse"},
};

}  // namespace

std::span<const Route> inference_routes() { return kInferenceRoutes; }

}  // namespace tael::server::http
