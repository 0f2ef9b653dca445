#include "ops/recurrent.h"

#include <algorithm>
#include <cctype>

#include "import/onnx/operators.h"

namespace tael::onnx {
namespace {

enum InputIndex : size_t {
  kSequence,
  kWeights,
  kRecurrence,
  kBias,
  kLengths,
  kHidden,
  kCell,
  kPeepholes
};

std::vector<std::string> activations_of(const Layer& layer) {
  std::vector<std::string> names = layer.texts("activations");
  for (std::string& name : names)
    for (char& c : name) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  return names;
}

void expect_activations(const Layer& layer, const std::vector<std::string>& usual) {
  const std::vector<std::string> names = activations_of(layer);
  for (size_t i = 0; i < names.size(); ++i)
    refuse_if(names[i] != usual[i % usual.size()],
              fmt::format("the activation '{}' here", names[i]));
}

// Adds one direction. `x` is [batch, steps, features].
Operands run_direction(const Layer& layer, Cell cell, Operand x, int direction, bool reverse) {
  Builder& builder = layer.builder();
  const auto own = [&](size_t index) { return take(layer.input(index), 0, direction); };
  const Operand recurrence = transpose(own(kRecurrence), {1, 0});
  const Dim width = recurrence.dim(0);
  const Dim all_gates = recurrence.dim(1);
  const Operand zero = builder.scalar(0, DType::F32);
  const auto state = [&](size_t index) {
    const std::optional<Operand> given = layer.optional_input(index);
    return expand(given ? take(*given, layer.flag("layout") ? 1 : 0, direction) : zero,
                  {x.dim(0), width});
  };

  RecurrentInputs inputs{.weights = recurrence.id(), .hidden = state(kHidden).id()};
  const Operand biases = layer.optional_input(kBias) ? own(kBias) : expand(zero, {all_gates * 2});
  unify(layer.graph(), biases.dim(0), all_gates * 2);
  Operand recurrent_bias = slice(biases, 0, all_gates, all_gates);
  if (cell == Cell::Lstm) inputs.extra = state(kCell).id();
  if (cell == Cell::Gru) {
    inputs.extra = slice(recurrent_bias, 0, width * 2, width).id();
    recurrent_bias = pad(slice(recurrent_bias, 0, 0, width * 2), 0, 0, width, zero);
  }
  const Operand bias = slice(biases, 0, 0, all_gates) + recurrent_bias;
  inputs.projected = (matmul(x, transpose(own(kWeights), {1, 0})) + bias).id();

  if (const std::optional<Operand> lengths = layer.optional_input(kLengths)) {
    const std::optional<Ramp> known = builder.symbolic().ramp(lengths->id());
    const bool all_whole = known && known->offset == x.dim(1) && known->strides == Dims{0};
    if (!all_whole) inputs.lengths = cast(*lengths, DType::I64).id();
  }
  const std::vector<ValueId> outputs = add_recurrent(layer.graph(), inputs, cell, reverse);
  Operands results;
  for (const ValueId output : outputs) results.push_back(builder.adopt(output));
  return results;
}

Operands run(const Layer& layer, Cell cell) {
  refuse_if(layer.has("clip"), "clipping");
  refuse_if(layer.input(kSequence).dtype() != DType::F32, "a type other than float32");
  const std::string direction = layer.text("direction", "forward");
  check_model(direction == "forward" || direction == "reverse" || direction == "bidirectional",
              "'{}' is not a direction", direction);
  const int directions = direction == "bidirectional" ? 2 : 1;
  for (const size_t index : {kSequence, kWeights, kRecurrence})
    expect_rank(layer.input(index), 3, "each of X, W and R");
  unify(layer.graph(), layer.input(kWeights).dim(0), directions);

  const bool batch_first = layer.flag("layout");
  const Operand sequence = layer.input(kSequence);
  const Operand x = batch_first ? sequence : transpose(sequence, {1, 0, 2});
  std::vector<Operands> runs;
  runs.reserve(directions);
  for (int i = 0; i < directions; ++i)
    runs.push_back(run_direction(layer, cell, x, i, i == 1 || direction == "reverse"));

  Operands results;
  for (size_t output = 0; output < runs[0].size(); ++output) {
    const int axis = output == 0 ? 2 : batch_first ? 1 : 0;
    Operands parts;
    for (const Operands& one : runs) parts.push_back(unsqueeze(one[output], {axis}));
    results.push_back(concat(parts, axis));
  }
  if (!batch_first) results[0] = transpose(results[0], {1, 2, 0, 3});
  return results;
}

Operands lstm(const Layer& layer) {
  refuse_if(layer.optional_input(kPeepholes).has_value(), "a peephole");
  refuse_if(layer.flag("input_forget"), "coupling the input and forget gates");
  expect_activations(layer, {"sigmoid", "tanh", "tanh"});
  return run(layer, Cell::Lstm);
}

Operands gru(const Layer& layer) {
  expect_activations(layer, {"sigmoid", "tanh"});
  return run(layer, layer.flag("linear_before_reset") ? Cell::Gru : Cell::GruResetFirst);
}

Operands rnn(const Layer& layer) {
  const bool rectified = std::ranges::count(activations_of(layer), "relu") > 0;
  expect_activations(layer, {rectified ? "relu" : "tanh"});
  return run(layer, rectified ? Cell::Relu : Cell::Tanh);
}

}  // namespace

std::span<const Operator> recurrent_operators() {
  static const Operator kOperators[] = {
      {"GRU", gru,
       "activation_alpha activation_beta activations clip direction hidden_size layout "
       "linear_before_reset",
       "The default activations; no clipping"},
      {"LSTM", lstm,
       "activation_alpha activation_beta activations clip direction hidden_size layout "
       "input_forget",
       "The default activations; no clipping, peepholes or coupled gates"},
      {"RNN", rnn, "activation_alpha activation_beta activations clip direction hidden_size layout",
       "Tanh or Relu; no clipping"},
  };
  return kOperators;
}

}  // namespace tael::onnx
