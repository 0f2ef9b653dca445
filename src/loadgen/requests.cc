#include "loadgen/requests.h"

#include <algorithm>

#include "base/file.h"
#include "json/document.h"
#include "serving/config/signature.h"
#include "serving/json_tensor.h"
#include "serving/raw_tensor.h"
#include "table/json_record.h"
#include "table/row_reader.h"

namespace tael::loadgen {
namespace {

constexpr size_t kMostBytes = size_t{256} << 20;
constexpr std::string_view kInferSuffix = "/infer";

std::string post(const Target& target, std::string_view body, std::string_view type,
                 std::vector<std::string> headers = {}) {
  headers.push_back(fmt::format("Content-Type: {}", type));
  headers.insert(headers.end(), target.headers.begin(), target.headers.end());
  return net::format_request("POST", target.url, headers, body);
}

void add_input(const JsonValue& input, Graph& graph) {
  const std::string_view datatype = input.require("datatype", "an input").as_string("'datatype'");
  const std::optional<DType> dtype = serving::parse_datatype(datatype);
  if (!dtype) fail(ErrorCode::Unsupported, "the datatype {} is not known", datatype);
  Dims dims;
  for (const JsonValue& each : input.require("shape", "an input").as_array("'shape'")) {
    const int64_t extent = each.as_integer("an extent");
    dims.push_back(extent >= 0 ? Dim(extent) : graph.symbol(dims.empty() ? "batch" : "length"));
  }
  graph.add_input(std::string(input.require("name", "an input").as_string("'name'")),
                  {*dtype, dims});
}

Graph served_inputs(const Target& target) {
  net::Url url = target.url;
  if (!url.path.ends_with(kInferSuffix))
    fail(ErrorCode::InvalidArgument, "a table needs a URL that ends in /v2/models/NAME/infer");
  url.path.resize(url.path.size() - kInferSuffix.size());
  const net::HttpMessage reply = target.fetch(net::format_request("GET", url, target.headers, ""));
  return at_place(url.path, [&] {
    if (reply.status != 200)
      fail(ErrorCode::Unavailable, "the server answered {}: {:.500}", reply.status, reply.body);
    JsonDocument document;
    Graph graph;
    for (const JsonValue& input :
         document.parse(reply.body).require("inputs", "the metadata").as_array("'inputs'"))
      add_input(input, graph);
    return graph;
  });
}

void take_columns(const Graph& model, Graph& served) {
  for (Input& input : served.inputs) {
    auto own = std::ranges::find(model.inputs, input.name, &Input::name);
    if (model.inputs.size() == 1 && served.inputs.size() == 1) own = model.inputs.begin();
    if (own == model.inputs.end())
      fail(ErrorCode::InvalidArgument, "--model has no input '{}', as the server's has",
           input.name);
    input.columns = own->columns;
  }
}

std::string infer_request(const Target& target, const Graph& graph,
                          std::span<const TensorView> tensors, bool binary) {
  std::string body;
  JsonWriter json(body);
  json.begin_object().key("inputs").begin_array();
  for (size_t i = 0; i < tensors.size(); ++i) {
    json.begin_object().member("name", graph.inputs[i].name);
    json.member("datatype", serving::datatype_name(tensors[i].dtype));
    json.key("shape").array(tensors[i].shape);
    if (binary) {
      json.key("parameters").begin_object();
      json.member("binary_data_size", serving::raw_size(tensors[i])).end_object();
    } else {
      serving::write_flat(tensors[i], json.key("data"));
    }
    json.end_object();
  }
  json.end_array();
  if (binary) json.key("parameters").raw(R"({"binary_data_output":true})");
  json.end_object();
  if (!binary) return post(target, body, "application/json");

  const std::string length = fmt::format("Inference-Header-Content-Length: {}", body.size());
  for (const TensorView& tensor : tensors) serving::append_raw_tensor(tensor, body);
  return post(target, body, "application/octet-stream", {length});
}

}  // namespace

Requests recorded_requests(const Target& target, const std::string& path) {
  const Buffer file = map_file(path);
  std::string_view rest = file.text();
  if (rest.starts_with("\xEF\xBB\xBF")) rest.remove_prefix(3);
  Requests requests;
  for (size_t bytes = 0; bytes < kMostBytes; bytes += requests.back().size()) {
    rest.remove_prefix(std::min(rest.find_first_not_of(" \t\r\n"), rest.size()));
    if (rest.empty()) break;
    const size_t length = rest[0] == '{' || rest[0] == '[' ? json_record_length(rest) : rest.npos;
    if (length == rest.npos) {
      fail(ErrorCode::InvalidArgument, "{}: line {}: expected a whole request in JSON, as UTF-8",
           path, 1 + std::count(file.text().begin(), rest.begin(), '\n'));
    }
    requests.push_back(post(target, rest.substr(0, length), "application/json"));
    rest.remove_prefix(length);
  }
  if (requests.empty()) fail(ErrorCode::InvalidArgument, "{} holds no request", path);
  return requests;
}

Requests table_requests(const Target& target, const TableSource& source) {
  Graph graph = served_inputs(target);
  if (source.model) take_columns(*source.model, graph);
  const RowSchema schema(graph);
  if (source.rows_each > 1 && !std::ranges::all_of(schema.slots(), &RowSchema::Slot::stacks))
    fail(ErrorCode::InvalidArgument, "the model takes one row at a time: leave --batch-size out");

  return at_place(source.path, [&] {
    const std::unique_ptr<Table> table = open_table(source.path, schema, source.options);
    RowReader reader(*table, schema);
    Requests requests;
    size_t bytes = 0;
    for (Block block; bytes < kMostBytes && table->read(block);) {
      for (reader.start(block); reader.read(source.rows_each); bytes += requests.back().size()) {
        if (!reader.problem().empty()) fail(ErrorCode::InvalidArgument, "{}", reader.problem());
        requests.push_back(infer_request(target, graph, reader.tensors(), source.binary));
      }
    }
    if (requests.empty()) fail(ErrorCode::InvalidArgument, "it has no rows");
    return requests;
  });
}

}  // namespace tael::loadgen
