#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "ir/tensor.h"

// An ONNX file as plain data, so that only parse.cc needs protobuf.

namespace tael::onnx {

constexpr std::string_view kMlDomain = "ai.onnx.ml";
constexpr std::string_view kOrtDomain = "com.microsoft";

struct GraphDef;

struct AttributeDef {
  std::string name;
  std::string reference;  // In a function's body: the caller's attribute that this stands for.
  std::variant<std::monostate, int64_t, double, std::string, std::vector<int64_t>,
               std::vector<double>, std::vector<std::string>, Tensor,
               std::shared_ptr<const GraphDef>>
      value;
};

struct NodeDef {
  std::string name;
  std::string domain;  // Empty for ONNX's own operators.
  std::string type;
  std::string overload;
  std::vector<std::string> inputs;  // An empty name leaves an optional one out.
  std::vector<std::string> outputs;
  std::vector<AttributeDef> attributes;
};

struct AxisDef {
  std::optional<int64_t> extent;  // Empty for a dynamic axis, which may have a name.
  std::string name;
};

// An input or an output.
struct PortDef {
  std::string name;
  std::optional<DType> dtype;                // Empty unless it is declared as a tensor.
  std::optional<std::vector<AxisDef>> axes;  // Empty if the rank is not declared.
};

struct GraphDef {
  std::vector<PortDef> inputs;  // Without those that have an initializer.
  std::vector<PortDef> outputs;
  std::map<std::string, Tensor> initializers;
  std::vector<NodeDef> nodes;
};

// The version of each domain.
using Opsets = std::map<std::string, int64_t>;

struct FunctionDef {
  Opsets opsets;
  std::vector<AttributeDef> defaults;
  GraphDef body;
};

struct ModelDef {
  std::string producer;
  Opsets opsets;
  GraphDef graph;
  std::map<std::string, Tensor> defaults;        // Of the optional inputs.
  std::map<std::string, FunctionDef> functions;  // By function_key.

  // Null unless the node calls one of the model's own functions.
  const FunctionDef* find_function(const NodeDef& node) const;
};

// An input that has an initializer becomes a constant, unless it is among `optional_inputs`.
ModelDef parse_model(const Buffer& bytes, const std::string& path,
                     const std::vector<std::string>& optional_inputs);

// A model that another runtime is to run, with each ZipMap giving its matrix.
struct OpaqueModel {
  GraphDef ports;  // Only the inputs and outputs.
  Buffer bytes;
};
OpaqueModel parse_opaque_model(const Buffer& bytes);

// The type that a TensorProto.DataType number means. Throws Unsupported, by name, for the rest.
DType to_dtype(int64_t data_type);

}  // namespace tael::onnx
