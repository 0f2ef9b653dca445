#include "ops/custom.h"

#include <algorithm>
#include <array>

#include "base/settings.h"
#include "ops/custom_library.h"

namespace tael {
namespace {

using Tensors = std::array<TaelOpTensor, TAEL_OP_MAX_TENSORS>;

struct ElementType {
  DType dtype;
  int32_t number;
};
constexpr ElementType kTypes[] = {{DType::F32, TAEL_OP_FLOAT32},
                                  {DType::I32, TAEL_OP_INT32},
                                  {DType::I64, TAEL_OP_INT64},
                                  {DType::F64, TAEL_OP_FLOAT64}};

const TaelOp& op_of(const Node& node) {
  const auto& name = node.get<std::string>("operator");
  const TaelOp* op = find_custom_op(name);
  if (!op)
    fail(ErrorCode::Unsupported, "{} is a custom operator: add {}", name,
         setting_name("--op-library FILE.so", "its operator library"));
  if (op->version != node.get<int64_t>("version")) {
    fail(ErrorCode::Unsupported,
         "the engine was built with version {} of {}, but the library has {}",
         node.get<int64_t>("version"), name, op->version);
  }
  return *op;
}

const std::vector<int64_t>& whole_inputs(const Node& node) {
  return node.get<std::vector<int64_t>>("whole");
}

// The whole tensor, or its first row.
TaelOpTensor expose(const TensorView& view, bool whole) {
  const auto* type = std::ranges::find(kTypes, view.dtype, &ElementType::dtype);
  if (type == std::end(kTypes))
    fail(ErrorCode::Unsupported, "custom operators do not take {}", dtype_name(view.dtype));
  const std::span extents(view.shape.begin() + (whole ? 0 : 1), view.shape.end());
  check_model(extents.size() <= TAEL_OP_MAX_RANK, "a custom operator's input has too many axes");
  TaelOpTensor tensor{
      type->number, static_cast<int32_t>(extents.size()), {}, const_cast<void*>(view.data)};
  std::ranges::copy(extents, tensor.shape);
  return tensor;
}

TensorType described_type(const TaelOpTensor& row, const Dim& rows) {
  const auto* type = std::ranges::find(kTypes, row.type, &ElementType::number);
  check_model(type != std::end(kTypes) && row.rank >= 0 && row.rank <= TAEL_OP_MAX_RANK,
              "the custom operator gave an output no type, or too many axes");
  TensorType result{type->dtype, {rows}};
  result.dims.insert(result.dims.end(), row.shape, row.shape + row.rank);
  return result;
}

std::vector<TensorType> infer_custom(Graph& graph, const Node& node) {
  const TaelOp& op = op_of(node);
  const int64_t output_count = node.get<int64_t>("outputs");
  expect_inputs(node, whole_inputs(node).size());
  check_model(node.inputs.size() <= TAEL_OP_MAX_TENSORS && output_count >= 1 &&
                  output_count <= TAEL_OP_MAX_TENSORS,
              "a custom operator has from 1 to {} inputs and outputs", TAEL_OP_MAX_TENSORS);
  Tensors inputs{};
  std::optional<Dim> rows;
  for (size_t i = 0; i < node.inputs.size(); ++i) {
    if (whole_inputs(node)[i] != 0) {
      check_model(graph.constant(node.inputs[i]), "a custom operator's constant is missing");
      inputs[i] = expose(graph.constant(node.inputs[i])->view(), true);
      continue;
    }
    const TensorType& type = graph.type(node.inputs[i]);
    check_model(type.rank() > 0, "a custom operator's inputs must have rows");
    rows = unify(graph, rows.value_or(type.dims[0]), type.dims[0]);
    Shape shape{1};
    for (const Dim& extent : std::span(type.dims).subspan(1)) shape.push_back(extent.constant());
    inputs[i] = expose({type.dtype, shape}, false);
  }
  check_model(rows.has_value(), "a custom operator needs an input that is not a constant");

  Tensors outputs{};
  const TaelOpCall call{inputs.data(), static_cast<int32_t>(node.inputs.size()), outputs.data(),
                        static_cast<int32_t>(output_count)};
  if (const char* complaint = op.describe(&call)) fail(ErrorCode::InvalidModel, "{}", complaint);
  std::vector<TensorType> types;
  types.reserve(output_count);
  for (int64_t i = 0; i < output_count; ++i) types.push_back(described_type(outputs[i], *rows));
  return types;
}

int64_t row_elements(const Shape& shape) { return split_at(shape, 0).inner; }

TaelOpTensor expose_row(const TensorView& view, int64_t row) {
  TaelOpTensor tensor = expose(view, false);
  tensor.data = static_cast<std::byte*>(tensor.data) +
                row * row_elements(view.shape) * element_size(view.dtype);
  return tensor;
}

void evaluate_custom(const Node& node, const OpCall& call) {
  const TaelOp& op = op_of(node);
  const std::vector<int64_t>& whole = whole_inputs(node);
  const auto by_rows = static_cast<int>(std::ranges::find(whole, 0) - whole.begin());
  Tensors inputs;
  Tensors outputs;
  const TaelOpCall one_row{inputs.data(), static_cast<int32_t>(call.inputs.size()), outputs.data(),
                           static_cast<int32_t>(call.outputs.size())};
  for (int64_t row = 0; row < call.outputs[0].shape[0]; ++row) {
    for (size_t i = 0; i < call.inputs.size(); ++i)
      inputs[i] = whole[i] != 0 ? expose(call.inputs[i], true) : expose_row(call.inputs[i], row);
    for (size_t i = 0; i < call.outputs.size(); ++i) outputs[i] = expose_row(call.outputs[i], row);
    if (op.compute(&one_row) == 0) continue;

    call.reject(by_rows, row * row_elements(call.inputs[by_rows].shape));
    for (const MutableTensorView& output : call.outputs) {
      std::fill_n(static_cast<std::byte*>(expose_row(output, row).data),
                  row_elements(output.shape) * element_size(output.dtype), std::byte{0});
    }
  }
}

std::optional<int> carry_first_axis(const Graph& /*graph*/, const Node& /*node*/, int /*input*/,
                                    int axis, int /*output*/) {
  return axis == 0 ? std::optional(0) : std::nullopt;
}

std::string describe_custom_fault(const Graph& /*graph*/, const Node& node) {
  return fmt::format("{} rejected the row", node.get<std::string>("operator"));
}

}  // namespace

const OpDef kCustom{"Custom", infer_custom, evaluate_custom, carry_first_axis,
                    describe_custom_fault};

std::vector<ValueId> add_custom(Graph& graph, const TaelOp& op, std::vector<ValueId> inputs,
                                int64_t output_count) {
  std::vector<int64_t> whole;
  whole.reserve(inputs.size());
  for (const ValueId input : inputs) whole.push_back(graph.constant(input) ? 1 : 0);
  return add_node(graph, {"Custom",
                          std::move(inputs),
                          {{"operator", full_name(op)},
                           {"version", int64_t{op.version}},
                           {"outputs", output_count},
                           {"whole", whole}}});
}

}  // namespace tael
