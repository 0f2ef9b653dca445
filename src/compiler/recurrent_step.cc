#include "compiler/recurrent_step.h"

#include "ops/map.h"
#include "ops/matmul.h"
#include "ops/movement.h"

namespace tael {
namespace {

// All its values are [rows, 1, n].
class StepWriter {
 public:
  StepWriter(Graph& graph, const RecurrentInputs& inputs)
      : graph_(graph),
        inputs_(inputs),
        state_dims_(graph.type(inputs.hidden).dims),
        width_(state_dims_[1].constant()),
        hidden_(as_step(inputs.hidden)) {}

  std::vector<ValueId> lstm() {
    const ValueId sums = sum(inputs_.projected, product(hidden_, 0, 4));
    const ValueId cell = add_map(
        graph_, {gates(sums, 2), as_step(*inputs_.extra), gates(sums, 0), gates(sums, 3)},
        [](std::span<const Expr> x) { return sigmoid(x[0]) * x[1] + sigmoid(x[2]) * tanh(x[3]); });
    const ValueId hidden =
        add_map(graph_, gates(sums, 1), cell, [](Expr o, Expr c) { return sigmoid(o) * tanh(c); });
    return {hidden, as_state(hidden), as_state(cell)};
  }

  std::vector<ValueId> gru(bool reset_first) {
    const ValueId open = add_map(graph_, gates(inputs_.projected, 0, 2), product(hidden_, 0, 2),
                                 [](Expr p, Expr q) { return sigmoid(p + q); });
    const auto reset = [&](ValueId x) {
      return add_map(graph_, gates(open, 1), x, [](Expr r, Expr v) { return r * v; });
    };
    const ValueId recalled = reset_first ? product(reset(hidden_), 2, 1)
                                         : reset(sum(product(hidden_, 2, 1), *inputs_.extra));
    const ValueId hidden =
        add_map(graph_, {gates(open, 0), gates(inputs_.projected, 2), recalled, hidden_},
                [](std::span<const Expr> x) {
                  return (x[0].like(1) - x[0]) * tanh(x[1] + x[2]) + x[0] * x[3];
                });
    return {hidden, as_state(hidden)};
  }

  std::vector<ValueId> plain(bool rectified) {
    const ValueId hidden =
        add_map(graph_, inputs_.projected, product(hidden_, 0, 1),
                [&](Expr p, Expr q) { return rectified ? relu(p + q) : tanh(p + q); });
    return {hidden, as_state(hidden)};
  }

 private:
  ValueId as_step(ValueId state) { return add_reshape(graph_, state, {state_dims_[0], 1, width_}); }
  ValueId as_state(ValueId step) { return add_reshape(graph_, step, state_dims_); }

  ValueId gates(ValueId all, int first, int count = 1) {
    return add_slice(graph_, all, 2, first * width_, count * width_);
  }

  ValueId sum(ValueId a, ValueId b) {
    return add_map(graph_, a, b, [](Expr x, Expr y) { return x + y; });
  }

  // With the columns of R that belong to these gates.
  ValueId product(ValueId x, int first, int count) {
    const Tensor all = *graph_.constant(inputs_.weights);
    const int64_t columns = count * width_;
    Tensor weights(DType::F32, {width_, columns});
    for (int64_t row = 0; row < width_; ++row) {
      std::copy_n(all.values<float>().data() + row * all.shape()[1] + first * width_, columns,
                  weights.mutable_values<float>().data() + row * columns);
    }
    // Adding -0 changes no bit, as adding 0 would.
    const ValueId bias = graph_.add_constant(Tensor::of({columns}, std::vector(columns, -0.0F)));
    return add_linear(graph_, x, graph_.add_constant(std::move(weights)), bias);
  }

  Graph& graph_;
  const RecurrentInputs& inputs_;
  Dims state_dims_;
  int64_t width_;
  ValueId hidden_;
};

}  // namespace

std::vector<ValueId> add_recurrent_step(Graph& graph, const RecurrentInputs& inputs, Cell cell) {
  if (graph.constant(inputs.weights) == nullptr) return add_recurrent(graph, inputs, cell, false);
  StepWriter writer(graph, inputs);
  if (cell == Cell::Lstm) return writer.lstm();
  if (cell == Cell::Tanh || cell == Cell::Relu) return writer.plain(cell == Cell::Relu);
  return writer.gru(cell == Cell::GruResetFirst);
}

}  // namespace tael
