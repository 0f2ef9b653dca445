// The routes of TensorFlow Serving (which are KServe's V1 too) and of TorchServe. They carry no
// types or shapes, so the model's types and the JSON's nesting stand in.

#include <algorithm>

#include "server/http/named_rows.h"
#include "server/http/routes.h"
#include "serving/json_tensor.h"

namespace tael::server::http {
namespace {

using serving::TensorSpec;
using Kind = JsonValue::Kind;

const std::vector<TensorSpec>& inputs_of(const InferCall& call) {
  return call.model().signature().inputs;
}

const TensorSpec& only_input(const InferCall& call) {
  if (inputs_of(call).size() != 1) {
    fail(ErrorCode::InvalidArgument, "the model '{}' has several inputs, so name them: {}",
         call.model().name(), list_names(inputs_of(call)));
  }
  return inputs_of(call)[0];
}

// With `stacked`, each of the values is a row. Otherwise the one value is the whole tensor.
void read_input(const TensorSpec& spec, const JsonValues& values, bool stacked, InferCall& call) {
  at_input(spec.name, [&] {
    const Shape each = serving::shape_of_json(*values[0]);
    for (size_t i = 1; i < values.size(); ++i) {
      if (serving::shape_of_json(*values[i]) != each)
        fail(ErrorCode::InvalidArgument, "row {} (counting from 0) differs in shape from row 0", i);
    }
    Shape shape;
    if (stacked) shape.push_back(static_cast<int64_t>(values.size()));
    for (const int64_t extent : each) append_extent(extent, shape);
    // A row of one element may come bare.
    while (shape.rank() < spec.shape.rank() && spec.shape[shape.rank()] == 1) shape.push_back(1);
    TensorView& input = call.add_input(spec.name, spec.dtype, shape);
    input = read_json_tensor(values, spec.dtype, shape, call.memory);
  });
}

// Whether an object holds arrays by the inputs' names, rather than single values by column.
bool holds_tensors(const JsonValue& row, const InferCall& call) {
  return std::ranges::any_of(inputs_of(call), [&](const TensorSpec& spec) {
    const JsonValue* value = row.find(spec.name);
    return value != nullptr && value->is(Kind::Array);
  });
}

void read_rows(const JsonValues& rows, InferCall& call) {
  if (rows.empty()) fail(ErrorCode::InvalidArgument, "the request has no rows");
  if (!rows[0]->is(Kind::Object)) return read_input(only_input(call), rows, true, call);
  if (!holds_tensors(*rows[0], call)) return read_named_rows(rows, call);
  for (const TensorSpec& spec : inputs_of(call)) {
    const auto has_it = [&](const JsonValue* row) { return row->find(spec.name) != nullptr; };
    if (spec.optional && std::ranges::none_of(rows, has_it)) continue;
    JsonValues values;
    for (const JsonValue* row : rows) values.push_back(&row->require(spec.name, "a row"));
    read_input(spec, values, true, call);
  }
}

void read_columns(const JsonValue& inputs, InferCall& call) {
  if (!inputs.is(Kind::Object)) return read_input(only_input(call), {&inputs}, false, call);
  for (const TensorSpec& spec : inputs_of(call)) {
    if (spec.optional && inputs.find(spec.name) == nullptr) continue;
    read_input(spec, {&inputs.require(spec.name, "'inputs'")}, false, call);
  }
}

// One row of the outputs, or without `row` all of them: a lone one bare, and several by name.
void write_outputs(const InferCall& call, std::optional<int64_t> row, JsonWriter& json) {
  const bool named = call.reply_outputs().size() > 1;
  if (named) json.begin_object();
  for (const InferCall::Output& output : call.reply_outputs()) {
    if (named) json.key(call.name_of(output));
    const Shape& shape = output.tensor.shape;
    serving::write_nested(output.tensor, row ? 1 : 0,
                          row ? *row * (shape.elements() / shape[0]) : 0, json);
  }
  if (named) json.end_object();
}

int64_t count_rows(const InferCall& call) {
  const Shape& first = call.reply_outputs()[0].tensor.shape;
  for (const InferCall::Output& output : call.reply_outputs()) {
    if (output.tensor.shape.rank() == 0 || output.tensor.shape[0] != first[0]) {
      fail(ErrorCode::InvalidArgument,
           "the output '{}' does not come in rows: send 'inputs' in place of 'instances'",
           call.name_of(output));
    }
  }
  return first[0];
}

void write_rows(const InferCall& call, JsonWriter& json) {
  const int64_t rows = count_rows(call);
  json.begin_array();
  for (int64_t row = 0; row < rows; ++row) write_outputs(call, row, json);
  json.end_array();
}

void encode_predictions(const InferCall& call, Reply& reply) {
  JsonWriter json(reply.body);
  write_rows(call, json.begin_object().key("predictions"));
  json.end_object();
}

void encode_columns(const InferCall& call, Reply& reply) {
  JsonWriter json(reply.body);
  write_outputs(call, std::nullopt, json.begin_object().key("outputs"));
  json.end_object();
}

void encode_bare_rows(const InferCall& call, Reply& reply) {
  JsonWriter json(reply.body);
  write_rows(call, json);
}

void encode_bare_row(const InferCall& call, Reply& reply) {
  JsonWriter json(reply.body);
  write_outputs(call, count_rows(call) == 1 ? std::optional(0) : std::nullopt, json);
}

// Returns how to answer, which follows from how it was asked.
Exchange::Encoder read_predict_request(const JsonValue& request, InferCall& call) {
  const JsonValue* instances = request.as_object("the request").find("instances");
  const JsonValue* inputs = request.find("inputs");
  if ((instances == nullptr) == (inputs == nullptr))
    fail(ErrorCode::InvalidArgument, "the request needs one of 'instances' and 'inputs'");
  if (inputs != nullptr) {
    read_columns(*inputs, call);
    return encode_columns;
  }
  read_rows(elements_of(instances->as_array("'instances'")), call);
  return encode_predictions;
}

// TorchServe leaves the body to each model's handler. These are the forms that handlers usually
// take: one row or a list of rows, bare or as "data", or TensorFlow Serving's.
Exchange::Encoder read_torchserve_request(const JsonValue& request, InferCall& call) {
  const JsonValue* body = &request;
  if (request.is(Kind::Object)) {
    if (request.find("instances") || request.find("inputs"))
      return read_predict_request(request, call);
    if (request.size() == 1 && request.find("data")) body = request.find("data");
  }
  const bool is_list =
      body->is(Kind::Array) && body->size() > 0 &&
      ((*body->begin()).is(Kind::Object) ||
       serving::shape_of_json(*body->begin()).rank() + 1 >= only_input(call).shape.rank());
  read_rows(is_list ? elements_of(*body) : JsonValues{body}, call);
  return is_list ? encode_bare_rows : encode_bare_row;
}

template <Exchange::Encoder (*kRead)(const JsonValue&, InferCall&)>
void predict(Exchange& exchange) {
  exchange.infer([&](InferCall& call) {
    std::string_view version = exchange.path.version;
    if (version.ends_with(".0")) version.remove_suffix(2);  // TorchServe's are like 1.0.
    call.choose_model(exchange.path.model, version);
    return kRead(exchange.parse_json(exchange.request.body), call);
  });
}

void model_status(Exchange& exchange) {
  const auto chosen = exchange.service.find_model(exchange.path.model, exchange.path.version);
  JsonWriter json = exchange.json_reply();
  json.begin_object().member("name", chosen->name()).member("ready", chosen->readiness().ok());
  json.key("model_version_status").begin_array();
  for (const auto& [version, model] :
       exchange.service.repository.catalog().versions_of(chosen->name())) {
    if (!exchange.path.version.empty() && version != chosen->version()) continue;
    const Status status = model->readiness();
    json.begin_object().member("version", model->version_text());
    json.member("state", status.ok() ? "AVAILABLE" : "END").key("status").begin_object();
    json.member("error_code", status.ok() ? "OK" : "UNAVAILABLE");
    json.member("error_message", status.message).end_object().end_object();
  }
  json.end_array().end_object();
}

void alive(Exchange& exchange) {
  const bool live = exchange.service.is_live();
  exchange.reply.status = live ? 200 : 503;
  exchange.reply.body = live ? R"({"status":"alive"})" : R"({"status":"dead"})";
}

void ping(Exchange& exchange) {
  const bool ready = exchange.service.is_ready();
  exchange.reply.status = ready ? 200 : 503;
  exchange.reply.body = ready ? R"({"status":"Healthy"})" : R"({"status":"Unhealthy"})";
}

constexpr Route kPredictionRoutes[] = {
    {"POST", "/v1/models/{model}[/versions/{version}]:predict", Right::Score,
     predict<read_predict_request>, "Run a model, as TensorFlow Serving does", "PredictRequest",
     "PredictResponse"},
    {"GET", "/v1/models/{model}[/versions/{version}]", Right::Read, model_status,
     "A model's versions, as TensorFlow Serving lists them", "", "Object"},
    {"GET", "/", Right::Open, alive, "Whether the server runs, for KServe", "", "Object"},
    {"POST", "/predictions/{model}[/{version}]", Right::Score, predict<read_torchserve_request>,
     "Run a model, as TorchServe does", "Any", "Any"},
    {"PUT", "/predictions/{model}[/{version}]", Right::Score, predict<read_torchserve_request>},
    {"GET", "/ping", Right::Open, ping, "Whether the server takes requests, for TorchServe", "",
     "Object"},
};

}  // namespace

std::span<const Route> prediction_routes() { return kPredictionRoutes; }

}  // namespace tael::server::http
