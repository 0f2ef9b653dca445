// The OpenAPI description is made from the routes, so that it cannot fall behind them.

#include <algorithm>
#include <cctype>
#include <map>

#include "base/version.h"
#include "server/http/routes.h"

namespace tael::server::http {
namespace {

constexpr std::string_view kComponents = R"({
"securitySchemes": {"key": {"type": "http", "scheme": "bearer"}},
"schemas": {
  "Object": {"type": "object"},
  "Any": {},
  "Error": {"type": "object", "required": ["error"], "properties": {"error": {"type": "string"}}},
  "Health": {"type": "object", "properties": {
    "name": {"type": "string"}, "live": {"type": "boolean"}, "ready": {"type": "boolean"}}},
  "ServerMetadata": {"type": "object", "properties": {
    "name": {"type": "string"}, "version": {"type": "string"},
    "extensions": {"type": "array", "items": {"type": "string"}}}},
  "Tensor": {"type": "object", "required": ["name", "datatype", "shape"], "properties": {
    "name": {"type": "string"},
    "datatype": {"type": "string", "enum": ["BOOL", "UINT8", "UINT16", "UINT32", "UINT64", "INT8",
      "INT16", "INT32", "INT64", "FP16", "BF16", "FP32", "FP64", "BYTES"]},
    "shape": {"type": "array", "items": {"type": "integer"}},
    "parameters": {"type": "object"},
    "data": {"type": "array", "items": {},
      "description": "Row-major. In a float tensor, null or a bare NaN is a missing value."}}},
  "Tensors": {"type": "array", "items": {"$ref": "#/components/schemas/Tensor"}},
  "ModelMetadata": {"type": "object", "properties": {
    "name": {"type": "string"}, "platform": {"type": "string"},
    "versions": {"type": "array", "items": {"type": "string"}},
    "inputs": {"$ref": "#/components/schemas/Tensors"},
    "outputs": {"$ref": "#/components/schemas/Tensors"}}},
  "InferRequest": {"type": "object", "description": "Give either inputs or rows.", "properties": {
    "id": {"type": "string"},
    "parameters": {"type": "object"},
    "inputs": {"$ref": "#/components/schemas/Tensors"},
    "rows": {"type": "array", "items": {"type": "object"}},
    "outputs": {"type": "array", "items": {"type": "object", "required": ["name"], "properties": {
      "name": {"type": "string"}, "parameters": {"type": "object"}}}}}},
  "InferResponse": {"type": "object", "required": ["model_name", "outputs"], "properties": {
    "id": {"type": "string"}, "model_name": {"type": "string"}, "model_version": {"type": "string"},
    "outputs": {"$ref": "#/components/schemas/Tensors"}}},
  "PredictRequest": {"type": "object", "description": "Give either instances or inputs.",
    "properties": {"instances": {"type": "array", "items": {}}, "inputs": {}}},
  "PredictResponse": {"type": "object",
    "properties": {"predictions": {"type": "array", "items": {}}, "outputs": {}}},
  "DecisionRequest": {"type": "object", "required": ["inputs"], "properties": {
    "id": {"type": "string"}, "inputs": {"type": "object"},
    "deadline_ms": {"type": "number"}, "max_age_ms": {"type": "number"}}},
  "Decision": {"type": "object", "required": ["id", "outcome", "scores", "reasons", "version"],
    "properties": {
      "id": {"type": "string"}, "outcome": {"type": "string"}, "scores": {"type": "object"},
      "reasons": {"type": "array", "items": {"type": "object", "properties": {
        "code": {"type": "string"}, "text": {"type": "string"}}}},
      "outputs": {"type": "object"}, "counter_offers": {"type": "object"},
      "dry_run": {"type": "boolean"}, "version": {"type": "string"},
      "fallback": {"type": "object"}, "notes": {"type": "object"}}},
  "Review": {"type": "object", "required": ["id", "outcome", "by", "reason"], "properties": {
    "id": {"type": "string"}, "outcome": {"type": "string"}, "by": {"type": "string"},
    "reason": {"type": "string"}, "tenant": {"type": "string"}}},
  "Outcome": {"type": "object", "required": ["id", "label"], "properties": {
    "id": {"type": "string"},
    "label": {"type": "integer", "enum": [0, 1], "description": "1 if the case went bad."},
    "kind": {"type": "string"}, "time": {"type": "string", "format": "date-time"},
    "amount": {"type": "number"}, "replace": {"type": "boolean"}, "tenant": {"type": "string"}}},
  "DecisionBatch": {"type": "object", "required": ["requests"], "properties": {
    "requests": {"type": "array", "maxItems": 1000,
      "items": {"$ref": "#/components/schemas/DecisionRequest"}}}},
  "Answers": {"type": "object", "required": ["answers"], "properties": {
    "answers": {"type": "array", "items": {"oneOf": [{"$ref": "#/components/schemas/Decision"},
      {"$ref": "#/components/schemas/Error"}]}}}},
  "Change": {"type": "object", "properties": {
    "version": {"type": "string"}, "share": {"type": "number"},
    "as": {"type": "string", "enum": ["live", "canary", "shadow"]}}},
  "Upload": {"type": "object", "required": ["files"], "properties": {
    "files": {"type": "object", "additionalProperties": {"type": "string", "format": "byte"}},
    "share": {"type": "number"}, "new": {"type": "boolean"},
    "as": {"type": "string", "enum": ["live", "canary", "shadow"]}}},
  "ListEdit": {"type": "object", "properties": {
    "add": {"type": "array", "items": {}}, "remove": {"type": "array", "items": {}},
    "expires": {"type": "string", "description": "A length of time, such as 24h, or a time."}}},
  "Index": {"type": "array", "items": {"type": "object", "required": ["name"], "properties": {
    "name": {"type": "string"}, "version": {"type": "string"}, "reason": {"type": "string"},
    "state": {"type": "string", "enum": ["READY", "UNAVAILABLE", "LOADING"]}}}},
  "Control": {"type": "object", "properties": {"parameters": {"type": "object", "properties": {
    "config": {"type": "string"}, "unload_dependents": {"type": "boolean"}}}}},
  "Region": {"type": "object", "required": ["key", "byte_size"], "properties": {
    "name": {"type": "string"}, "key": {"type": "string"},
    "offset": {"type": "integer"}, "byte_size": {"type": "integer"}}},
  "Regions": {"type": "array", "items": {"$ref": "#/components/schemas/Region"}}
}})";

void write_content(std::string_view description, std::string_view schema, JsonWriter& json) {
  json.begin_object().member("description", description);
  if (!schema.empty()) {
    json.key("content").begin_object().key(kJsonType).begin_object().key("schema").begin_object();
    json.member("$ref", "#/components/schemas/" + std::string(schema));
    json.end_object().end_object().end_object();
  }
  json.end_object();
}

void write_operation(const std::string& path, const Route& route, JsonWriter& json) {
  std::string method(route.method);
  for (char& letter : method) letter = static_cast<char>(std::tolower(letter));
  json.key(method).begin_object().member("summary", route.summary).key("parameters").begin_array();
  for (const std::string name : {"model", "version", "name", "list"}) {
    if (path.find("{" + name + "}") == std::string::npos) continue;
    json.begin_object().member("name", name).member("in", "path").member("required", true);
    json.key("schema").raw(R"({"type":"string"})").end_object();
  }
  json.end_array();
  // A key is needed only where the server has some.
  if (route.right != Right::Open) json.key("security").raw(R"([{"key":[]},{}])");
  if (!route.request_schema.empty())
    write_content("The request", route.request_schema, json.key("requestBody"));
  json.key("responses").begin_object();
  write_content("Success", route.reply_schema, json.key("200"));
  write_content("Failure", "Error", json.key("default"));
  json.end_object().end_object();
}

}  // namespace

std::string describe_as_openapi(const Router& router) {
  std::map<std::string, std::vector<const Route*>> paths;
  for (const auto& [path, route] : router.forms()) {
    if (!route->summary.empty()) paths[path].push_back(route);
  }
  std::string text;
  JsonWriter json(text);
  json.begin_object().member("openapi", "3.0.3").key("info").begin_object();
  json.member("title", "Tael").member("version", version()).end_object();
  json.key("paths").begin_object();
  for (const auto& [path, routes] : paths) {
    json.key(path).begin_object();
    for (const Route* route : routes) write_operation(path, *route, json);
    json.end_object();
  }
  json.end_object().key("components").raw(kComponents).end_object();
  return text;
}

}  // namespace tael::server::http
