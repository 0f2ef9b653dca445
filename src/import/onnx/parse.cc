#include <algorithm>
#include <climits>
#include <cstring>
#include <set>

#include <google/protobuf/unknown_field_set.h>
#include <onnx/onnx_pb.h>

#include "base/error.h"
#include "import/onnx/external_data.h"
#include "import/onnx/model.h"

namespace tael::onnx {
namespace {

namespace proto = ::onnx;

// Fields that are newer than the classes of ONNX 1.12. With any later classes they are no longer
// unknown, so they are looked up in the message's bytes.
constexpr int kNodeOverload = 8;
constexpr int kFunctionDefaults = 11;
constexpr int kFunctionOverload = 13;

std::vector<std::string> newer_field(const google::protobuf::Message& message, int number) {
  google::protobuf::UnknownFieldSet fields;
  fields.ParseFromString(message.SerializeAsString());
  std::vector<std::string> values;
  for (int i = 0; i < fields.field_count(); ++i) {
    const auto& field = fields.field(i);
    if (field.number() == number &&
        field.type() == google::protobuf::UnknownField::TYPE_LENGTH_DELIMITED) {
      values.emplace_back(field.length_delimited());
    }
  }
  return values;
}

std::string overload_of(const google::protobuf::Message& message, int number) {
  const std::vector<std::string> values = newer_field(message, number);
  return values.empty() ? "" : values.back();
}

std::string plain_domain(const std::string& domain) { return domain == "ai.onnx" ? "" : domain; }

std::string function_key(std::string_view domain, std::string_view name,
                         std::string_view overload) {
  return fmt::format("{}\n{}\n{}", domain, name, overload);
}

template <class T, class Repeated>
std::vector<T> to_vector(const Repeated& items) {
  return {items.begin(), items.end()};
}

// Elements stored one to a number, each in its number's low bytes.
template <class Repeated>
Tensor from_numbers(DType dtype, const Shape& shape, const Repeated& numbers) {
  check_model(numbers.size() == shape.elements(), "it holds {} values, but its shape is {}",
              numbers.size(), format_shape(shape));
  Tensor tensor(dtype, shape);
  const size_t size = element_size(dtype);
  for (int i = 0; i < numbers.size(); ++i)
    std::memcpy(tensor.buffer().data() + i * size, numbers.data() + i, size);
  return tensor;
}

Tensor from_typed_field(const proto::TensorProto& tensor, DType dtype, const Shape& shape) {
  switch (dtype) {
    case DType::F32: return from_numbers(dtype, shape, tensor.float_data());
    case DType::F64: return from_numbers(dtype, shape, tensor.double_data());
    case DType::I64: return from_numbers(dtype, shape, tensor.int64_data());
    case DType::U32:
    case DType::U64: return from_numbers(dtype, shape, tensor.uint64_data());
    default: return from_numbers(dtype, shape, tensor.int32_data());
  }
}

PortDef read_port(const proto::ValueInfoProto& value) {
  PortDef port{.name = value.name()};
  const auto& tensor = value.type().tensor_type();
  if (tensor.elem_type() != proto::TensorProto::UNDEFINED) {
    port.dtype =
        at_place(fmt::format("'{}'", port.name), [&] { return to_dtype(tensor.elem_type()); });
  }
  if (tensor.has_shape()) {
    port.axes.emplace();
    for (const auto& dim : tensor.shape().dim()) {
      AxisDef axis{.name = dim.dim_param()};
      // Some exporters write a dynamic axis as -1.
      if (dim.has_dim_value() && dim.dim_value() >= 0) axis.extent = dim.dim_value();
      port.axes->push_back(axis);
    }
  }
  return port;
}

template <class Repeated>
Opsets read_opsets(const Repeated& imports) {
  Opsets opsets;
  for (const auto& opset : imports) opsets[plain_domain(opset.domain())] = opset.version();
  return opsets;
}

GraphDef read_ports(const proto::GraphProto& source) {
  std::set<std::string_view> initialized;
  for (const auto& tensor : source.initializer()) initialized.insert(tensor.name());
  GraphDef graph;
  for (const auto& input : source.input())
    if (!initialized.contains(input.name())) graph.inputs.push_back(read_port(input));
  for (const auto& output : source.output()) graph.outputs.push_back(read_port(output));
  return graph;
}

proto::ModelProto parse_message(const Buffer& bytes) {
  check_model(bytes.size() <= INT_MAX,
              "an ONNX file holds at most 2 GiB: save the weights as external data");
  proto::ModelProto model;
  // The list of opsets comes after the graph, so a file that lacks it has lost its end.
  check_model(model.ParseFromArray(bytes.data(), static_cast<int>(bytes.size())) &&
                  model.has_graph() && model.opset_import_size() > 0,
              "the ONNX file is truncated or corrupt: copy or export it again");
  return model;
}

// Turns a ZipMap that makes an output into a Scaler that changes nothing, of the same domain.
void unzip(proto::NodeProto& node, proto::ModelProto& model) {
  for (auto& output : *model.mutable_graph()->mutable_output()) {
    if (output.name() != node.output(0)) continue;
    int64_t classes = 0;
    for (const auto& labels : node.attribute())
      classes += labels.ints_size() + labels.strings_size();
    auto& matrix = *output.mutable_type()->mutable_tensor_type();
    matrix.set_elem_type(proto::TensorProto::FLOAT);
    matrix.mutable_shape()->add_dim();
    matrix.mutable_shape()->add_dim()->set_dim_value(classes);

    node.set_op_type("Scaler");
    node.clear_attribute();
    for (const auto& [name, value] : {std::pair("offset", 0.0F), std::pair("scale", 1.0F)}) {
      auto& attribute = *node.add_attribute();
      attribute.set_name(name);
      attribute.set_type(proto::AttributeProto::FLOATS);
      attribute.add_floats(value);
    }
    return;
  }
}

// Takes the weights out of the messages, so that they are not copied again.
class Reader {
 public:
  explicit Reader(const std::string& path) : external_(path) {}

  ModelDef read(proto::ModelProto& source) {
    ModelDef model{.producer = source.producer_name(),
                   .opsets = read_opsets(source.opset_import()),
                   .graph = read(*source.mutable_graph())};
    if (!source.producer_version().empty()) model.producer += " " + source.producer_version();
    for (auto& function : *source.mutable_functions()) {
      const std::string key = function_key(plain_domain(function.domain()), function.name(),
                                           overload_of(function, kFunctionOverload));
      model.functions[key] = read(function);
    }
    return model;
  }

 private:
  FunctionDef read(proto::FunctionProto& source) {
    FunctionDef function{.opsets = read_opsets(source.opset_import())};
    for (const std::string& bytes : newer_field(source, kFunctionDefaults)) {
      proto::AttributeProto attribute;
      check_model(attribute.ParseFromString(bytes), "the function {} is corrupt", source.name());
      function.defaults.push_back(read(attribute));
    }
    for (const std::string& name : source.input()) function.body.inputs.push_back({name});
    for (const std::string& name : source.output()) function.body.outputs.push_back({name});
    for (auto& node : *source.mutable_node()) function.body.nodes.push_back(read(node));
    return function;
  }

  GraphDef read(proto::GraphProto& source) {
    if (source.sparse_initializer_size() > 0)
      fail(ErrorCode::Unsupported, "sparse initializers are not supported: save them as dense");
    GraphDef graph = read_ports(source);
    for (auto& tensor : *source.mutable_initializer()) {
      graph.initializers[tensor.name()] =
          at_place(fmt::format("tensor '{}'", tensor.name()), [&] { return read(tensor); });
    }
    for (auto& node : *source.mutable_node()) graph.nodes.push_back(read(node));
    return graph;
  }

  NodeDef read(proto::NodeProto& source) {
    NodeDef node{.name = source.name(),
                 .domain = plain_domain(source.domain()),
                 .type = source.op_type(),
                 .inputs = to_vector<std::string>(source.input()),
                 .outputs = to_vector<std::string>(source.output())};
    for (auto& attribute : *source.mutable_attribute()) {
      at_place(fmt::format("{} '{}', attribute '{}'", node.type, node.name, attribute.name()),
               [&] { node.attributes.push_back(read(attribute)); });
    }
    source.clear_attribute();
    node.overload = overload_of(source, kNodeOverload);
    return node;
  }

  AttributeDef read(proto::AttributeProto& source) {
    using Kind = proto::AttributeProto;
    AttributeDef attribute{.name = source.name(), .reference = source.ref_attr_name()};
    if (!attribute.reference.empty()) return attribute;
    auto& value = attribute.value;
    switch (source.type()) {
      case Kind::INT: value = int64_t{source.i()}; break;
      case Kind::FLOAT: value = double{source.f()}; break;
      case Kind::STRING: value = source.s(); break;
      case Kind::INTS: value = to_vector<int64_t>(source.ints()); break;
      case Kind::FLOATS: value = to_vector<double>(source.floats()); break;
      case Kind::STRINGS: value = to_vector<std::string>(source.strings()); break;
      case Kind::TENSOR: value = read(*source.mutable_t()); break;
      case Kind::GRAPH: value = std::make_shared<const GraphDef>(read(*source.mutable_g())); break;
      default: break;
    }
    return attribute;
  }

  Tensor read(proto::TensorProto& source) {
    const DType dtype = to_dtype(source.data_type());
    Shape shape;
    for (const int64_t extent : source.dims()) shape.push_back(extent);
    const int64_t size = byte_size(dtype, shape);

    if (dtype == DType::String) {
      check_model(source.string_data_size() == shape.elements(),
                  "it holds {} strings, but its shape is {}", source.string_data_size(),
                  format_shape(shape));
      return Tensor::of_strings(shape, to_vector<std::string>(source.string_data()));
    }
    const bool external = source.data_location() == proto::TensorProto::EXTERNAL;
    Tensor tensor = external || source.has_raw_data()
                        ? Tensor(dtype, shape, external ? map(source, size) : take(source, size))
                        : from_typed_field(source, dtype, shape);
    if (dtype == DType::Bool) {
      check_model(std::ranges::all_of(tensor.buffer().text(), [](char c) { return (c & ~1) == 0; }),
                  "it holds a bool that is neither 0 nor 1");
    }
    return tensor;
  }

  Buffer map(const proto::TensorProto& source, int64_t size) {
    std::map<std::string, std::string> entries;
    for (const auto& entry : source.external_data()) entries[entry.key()] = entry.value();
    return external_.read(entries, size);
  }

  static Buffer take(proto::TensorProto& source, int64_t size) {
    const auto bytes = std::make_shared<std::string>(std::move(*source.mutable_raw_data()));
    check_model(bytes->size() == size, "it holds {} bytes, but its shape needs {}", bytes->size(),
                size);
    return {bytes, reinterpret_cast<std::byte*>(bytes->data()), bytes->size()};
  }

  ExternalData external_;
};

}  // namespace

const FunctionDef* ModelDef::find_function(const NodeDef& node) const {
  const auto found = functions.find(function_key(node.domain, node.type, node.overload));
  return found == functions.end() ? nullptr : &found->second;
}

DType to_dtype(int64_t data_type) {
  switch (data_type) {
    case proto::TensorProto::BOOL: return DType::Bool;
    case proto::TensorProto::UINT8: return DType::U8;
    case proto::TensorProto::INT8: return DType::I8;
    case proto::TensorProto::UINT16: return DType::U16;
    case proto::TensorProto::INT16: return DType::I16;
    case proto::TensorProto::UINT32: return DType::U32;
    case proto::TensorProto::INT32: return DType::I32;
    case proto::TensorProto::UINT64: return DType::U64;
    case proto::TensorProto::INT64: return DType::I64;
    case proto::TensorProto::FLOAT16: return DType::F16;
    case proto::TensorProto::BFLOAT16: return DType::BF16;
    case proto::TensorProto::FLOAT: return DType::F32;
    case proto::TensorProto::DOUBLE: return DType::F64;
    case proto::TensorProto::STRING: return DType::String;
    default: break;
  }
  static const std::map<int64_t, std::string_view> kOthers = {
      {14, "complex64"},  {15, "complex128"},     {17, "float8e4m3fn"}, {18, "float8e4m3fnuz"},
      {19, "float8e5m2"}, {20, "float8e5m2fnuz"}, {21, "uint4"},        {22, "int4"},
      {23, "float4e2m1"}, {24, "float8e8m0"},     {25, "uint2"},        {26, "int2"}};
  const auto other = kOthers.find(data_type);
  if (other == kOthers.end())
    fail(ErrorCode::Unsupported, "the element type number {} is not supported", data_type);
  fail(ErrorCode::Unsupported, "the element type {} is not supported", other->second);
}

ModelDef parse_model(const Buffer& bytes, const std::string& path,
                     const std::vector<std::string>& optional_inputs) {
  proto::ModelProto source = parse_message(bytes);
  ModelDef model = Reader(path).read(source);
  for (const auto& input : source.graph().input()) {
    if (std::ranges::count(optional_inputs, input.name()) == 0) continue;
    if (auto initializer = model.graph.initializers.extract(input.name())) {
      model.defaults.insert(std::move(initializer));
      model.graph.inputs.push_back(read_port(input));
    }
  }
  return model;
}

OpaqueModel parse_opaque_model(const Buffer& bytes) {
  proto::ModelProto model = parse_message(bytes);
  for (auto& node : *model.mutable_graph()->mutable_node())
    if (node.op_type() == "ZipMap" && node.output_size() == 1) unzip(node, model);
  const std::string rewritten = model.SerializeAsString();
  return {read_ports(model.graph()), Buffer::copy_of(std::as_bytes(std::span(rewritten)))};
}

}  // namespace tael::onnx
