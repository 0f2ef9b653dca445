#include "ops/recurrent.h"

#include <algorithm>

#include "ops/sums.h"

namespace tael {
namespace {

bool has_extra(Cell cell) { return cell == Cell::Lstm || cell == Cell::Gru; }

// Of the lengths, which come last.
size_t lengths_position(Cell cell) { return has_extra(cell) ? 4 : 3; }

void expect_type(Graph& graph, ValueId value, const TensorType& expected) {
  const TensorType& actual = graph.type(value);
  if (actual.dtype != expected.dtype || actual.rank() != expected.rank()) {
    fail(ErrorCode::InvalidModel, "a recurrent layer got {} where it needs {}",
         graph.describe(actual), graph.describe(expected));
  }
  for (int axis = 0; axis < actual.rank(); ++axis)
    unify(graph, actual.dims[axis], expected.dims[axis]);
}

std::vector<TensorType> infer_recurrent(Graph& graph, const Node& node) {
  const Cell cell = cell_of(node);
  node.get<int64_t>("reverse");
  const RecurrentInputs inputs = recurrent_inputs(node);
  const Dims sequence = graph.type(inputs.projected).dims;
  const Dims weights = graph.type(inputs.weights).dims;
  check_model(sequence.size() == 3 && weights.size() == 2,
              "a recurrent layer takes a batch of sequences and a matrix");
  const Dim width = weights[0].constant();
  const TensorType state{DType::F32, {sequence[0], width}};

  expect_type(graph, inputs.projected,
              {DType::F32, {sequence[0], sequence[1], width * gate_count(cell)}});
  expect_type(graph, inputs.weights, {DType::F32, {width, width * gate_count(cell)}});
  expect_type(graph, inputs.hidden, state);
  if (inputs.extra)
    expect_type(graph, *inputs.extra, cell == Cell::Lstm ? state : TensorType{DType::F32, {width}});
  if (inputs.lengths) expect_type(graph, *inputs.lengths, {DType::I64, {sequence[0]}});

  std::vector<TensorType> outputs{{DType::F32, {sequence[0], sequence[1], width}}, state};
  if (cell == Cell::Lstm) outputs.push_back(state);
  return outputs;
}

// One step of one row.
struct Step {
  const float* projected;
  const float* weights;
  int64_t width;
  int64_t columns;
  int32_t run_length;

  float p(int gate, int64_t unit) const { return projected[gate * width + unit]; }
  float q(int gate, int64_t unit, const float* h) const {
    return dot_in_runs(h, weights + gate * width + unit, columns, width, run_length);
  }
  float sum(int gate, int64_t unit, const float* h) const {
    return p(gate, unit) + q(gate, unit, h);
  }
  float gate(int index, int64_t unit, const float* h) const {
    return math::sigmoid(sum(index, unit, h));
  }
};

void step_lstm(const Step& step, const float* h, float* c, float* next) {
  for (int64_t j = 0; j < step.width; ++j) {
    c[j] = step.gate(2, j, h) * c[j] + step.gate(0, j, h) * math::tanh(step.sum(3, j, h));
    next[j] = step.gate(1, j, h) * math::tanh(c[j]);
  }
}

float blend(float update, float candidate, float old) {
  return (1 - update) * candidate + update * old;
}

void step_gru(const Step& step, const float* h, const float* bias, float* next) {
  for (int64_t j = 0; j < step.width; ++j) {
    const float candidate =
        math::tanh(step.p(2, j) + step.gate(1, j, h) * (step.q(2, j, h) + bias[j]));
    next[j] = blend(step.gate(0, j, h), candidate, h[j]);
  }
}

void step_gru_reset_first(const Step& step, const float* h, float* reset, float* next) {
  for (int64_t j = 0; j < step.width; ++j) reset[j] = step.gate(1, j, h) * h[j];
  for (int64_t j = 0; j < step.width; ++j)
    next[j] = blend(step.gate(0, j, h), math::tanh(step.sum(2, j, reset)), h[j]);
}

void step_plain(const Step& step, const float* h, float (*activation)(float), float* next) {
  for (int64_t j = 0; j < step.width; ++j) next[j] = activation(step.sum(0, j, h));
}

int64_t length_of(int64_t row, Cell cell, const OpCall& call) {
  const int64_t steps = call.inputs[0].shape[1];
  const size_t input = lengths_position(cell);
  if (input == call.inputs.size()) return steps;
  const int64_t length = call.inputs[input].values<int64_t>()[row];
  if (length >= 0 && length <= steps) return length;
  call.reject(static_cast<int>(input), row);
  return 0;
}

void evaluate_recurrent(const Node& node, const OpCall& call) {
  const Cell cell = cell_of(node);
  const bool reverse = node.get<int64_t>("reverse") != 0;
  const auto input = [&](size_t index) { return call.inputs[index].values<float>().data(); };
  const auto output = [&](size_t index) { return call.outputs[index].values<float>().data(); };
  const int64_t rows = call.inputs[0].shape[0];
  const int64_t steps = call.inputs[0].shape[1];
  const int64_t columns = call.inputs[0].shape[2];
  const int64_t width = call.inputs[1].shape[0];
  std::fill_n(output(0), rows * steps * width, 0.0F);
  if (cell == Cell::Lstm) std::copy_n(input(3), rows * width, output(2));

  for (int64_t row = 0; row < rows; ++row) {
    const int64_t length = length_of(row, cell, call);
    const float* h = input(2) + row * width;
    float* last = output(1) + row * width;  // Scratch space until the row ends.
    for (int64_t count = 0; count < length; ++count) {
      const int64_t at = row * steps + (reverse ? length - 1 - count : count);
      const Step step{input(0) + at * columns, input(1), width, columns, call.run_length};
      float* next = output(0) + at * width;
      switch (cell) {
        case Cell::Lstm: step_lstm(step, h, output(2) + row * width, next); break;
        case Cell::Gru: step_gru(step, h, input(3), next); break;
        case Cell::GruResetFirst: step_gru_reset_first(step, h, last, next); break;
        case Cell::Tanh: step_plain(step, h, math::tanh<float>, next); break;
        case Cell::Relu: step_plain(step, h, math::relu<float>, next); break;
      }
      h = next;
    }
    std::copy_n(h, width, last);
  }
}

std::optional<int> carry_recurrent_axis(const Graph& /*graph*/, const Node& node, int input,
                                        int axis, int /*output*/) {
  const bool shared_by_rows = input == 1 || (input == 3 && cell_of(node) == Cell::Gru);
  return axis == 0 && !shared_by_rows ? std::optional(0) : std::nullopt;
}

std::string describe_recurrent_fault(const Graph& /*graph*/, const Node& /*node*/) {
  return "a sequence's length is negative, or more than the steps given";
}

}  // namespace

const OpDef kRecurrent{"Recurrent", infer_recurrent, evaluate_recurrent, carry_recurrent_axis,
                       describe_recurrent_fault};

int gate_count(Cell cell) {
  if (cell == Cell::Lstm) return 4;
  return cell == Cell::Gru || cell == Cell::GruResetFirst ? 3 : 1;
}

std::vector<ValueId> add_recurrent(Graph& graph, const RecurrentInputs& inputs, Cell cell,
                                   bool reverse) {
  Node node{"Recurrent",
            {inputs.projected, inputs.weights, inputs.hidden},
            {{"cell", static_cast<int64_t>(cell)}, {"reverse", int64_t{reverse}}}};
  if (inputs.extra) node.inputs.push_back(*inputs.extra);
  if (inputs.lengths) node.inputs.push_back(*inputs.lengths);
  return add_node(graph, std::move(node));
}

Cell cell_of(const Node& node) {
  const int64_t number = node.get<int64_t>("cell");
  check_model(number >= 0 && number <= static_cast<int64_t>(Cell::Relu), "{} is not a cell",
              number);
  return static_cast<Cell>(number);
}

RecurrentInputs recurrent_inputs(const Node& node) {
  const size_t lengths = lengths_position(cell_of(node));
  if (node.inputs.size() != lengths + 1) expect_inputs(node, lengths);
  RecurrentInputs inputs{node.inputs[0], node.inputs[1], node.inputs[2]};
  if (has_extra(cell_of(node))) inputs.extra = node.inputs[3];
  if (node.inputs.size() > lengths) inputs.lengths = node.inputs[lengths];
  return inputs;
}

}  // namespace tael
