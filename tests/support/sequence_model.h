#pragma once

// For the tests of streams, which must link the reference backend.

#include <gtest/gtest.h>

#include "backends/reference/reference_backend.h"
#include "compiler/passes.h"
#include "engine/tick_stream.h"
#include "ops/convolution.h"
#include "ops/map.h"
#include "ops/movement.h"
#include "ops/recurrent.h"
#include "support/graph_case.h"

namespace tael::test {

// A seeded stack of layers over [batch, steps, features], which ends with its last position.
class SequenceModel {
 public:
  static constexpr int64_t kFeatures = 5;

  // With `causal`, time passes only through forward recurrent layers, and the length is open.
  SequenceModel(uint64_t seed, bool causal, int64_t widest = 70, bool convolves = false)
      : widest_(widest) {
    builder_.random = Random(seed);
    window = builder_.random.between(1, 9);
    steps_ = causal || builder_.random.chance(0.5) ? builder_.symbol("steps", window) : window;
    ValueId x = builder_.input(DType::F32, {steps_, kFeatures});
    const int64_t layers = builder_.random.between(1, 4);
    for (int64_t layer = 0; layer < layers; ++layer) {
      x = causal && layer == 0 ? recurrent(x, false) : any_layer(x, causal);
      if (convolves) x = causal || builder_.random.chance(0.3) ? across_features(x) : along_time(x);
    }
    x = add_slice(builder_.graph, x, 1, steps_ - 1, 1);
    builder_.output(builder_.dense(add_reshape(builder_.graph, x, {batch(), width(x)}), 2));
    canonicalize(builder_.graph);
  }

  const Graph& graph() const { return builder_.graph; }
  int64_t window = 1;

 private:
  static Dim batch() { return CaseBuilder::batch(); }
  int64_t width(ValueId x) const { return graph().type(x).dims[2].constant(); }

  ValueId any_layer(ValueId x, bool causal) {
    Graph& graph = builder_.graph;
    switch (builder_.random.between(0, causal ? 3 : 6)) {
      case 0:
        return add_map(graph, builder_.dense(x, builder_.random.between(1, widest_)),
                       [](Expr v) { return tanh(v); });
      case 1: return add_concat(graph, {x, recurrent(x, false)}, 2);
      case 4: return recurrent(x, true);
      case 5:  // Position embeddings.
        return add_map(graph, x, add_slice(graph, builder_.weights({9, width(x)}), 0, 0, steps_),
                       [](Expr a, Expr b) { return a + b; });
      case 6:  // Each position less the oldest.
        return add_map(graph, x, add_slice(graph, x, 1, 0, 1),
                       [](Expr a, Expr b) { return a - b; });
      default: return recurrent(x, false);
    }
  }

  ValueId across_features(ValueId x) {
    const int64_t features = width(x);
    const ValueId image = add_reshape(builder_.graph, x, {batch(), steps_, features, 1});
    const Window taps{{{.count = steps_}, {.size = 2, .before = 1, .count = features}}};
    return add_reshape(builder_.graph, builder_.dense(add_unfold(builder_.graph, image, taps), 2),
                       {batch(), steps_, 2 * features});
  }

  ValueId along_time(ValueId x) {
    const int64_t dilation = builder_.random.between(1, 3);
    const Window taps{{{.size = 3, .dilation = dilation, .before = 2 * dilation, .count = steps_}}};
    return builder_.dense(add_unfold(builder_.graph, x, taps), builder_.random.between(1, widest_));
  }

  ValueId recurrent(ValueId x, bool reverse) {
    const auto cell = static_cast<Cell>(builder_.random.between(0, 4));
    const int64_t units = builder_.random.between(1, widest_);
    const auto first_state = [&] {
      return add_expand(builder_.graph, builder_.weights({1, units}), {batch(), units});
    };
    RecurrentInputs inputs{builder_.dense(x, units * gate_count(cell)),
                           builder_.weights({units, units * gate_count(cell)}, 0.1), first_state()};
    if (cell == Cell::Lstm) inputs.extra = first_state();
    if (cell == Cell::Gru) inputs.extra = builder_.weights({units});
    return add_recurrent(builder_.graph, inputs, cell, reverse)[0];
  }

  int64_t widest_;
  CaseBuilder builder_;
  Dim steps_;
};

inline std::vector<uint32_t> bits_of(const TensorView& tensor) {
  std::vector<uint32_t> bits;
  for (const float value : tensor.values<float>()) bits.push_back(std::bit_cast<uint32_t>(value));
  return bits;
}

// Every tick must give the bits of the reference, run afresh on the window or on all ticks so far.
inline void check_against_whole_runs(const SequenceModel& model, const Backend& backend,
                                     bool carried) {
  constexpr int64_t kFeatures = SequenceModel::kFeatures;
  Runner whole(std::make_shared<const Engine>(model.graph(), *make_reference_backend()));
  const auto engine = std::make_shared<const TickEngine>(
      model.graph(), backend,
      TickOptions{.carried = carried, .window = carried ? 0 : model.window});
  TickRunner runner(engine);
  TickHistory history(*engine);
  TickHistory other(*engine);
  Random random(model.window);

  for (int round = 0; round < 2; ++round) {
    std::vector<float> all(carried ? 0 : model.window * kFeatures);
    for (int tick = 0; tick < 11; ++tick) {
      const Tensor values = random.tensor(DType::F32, {kFeatures});
      all.insert(all.end(), values.values<float>().begin(), values.values<float>().end());
      while (random.chance(0.5)) runner.prepare(history);
      runner.tick(other, random.tensor(DType::F32, {kFeatures}).values<float>());

      const int64_t steps = carried ? tick + 1 : model.window;
      const auto input =
          TensorView::of(&all[all.size() - steps * kFeatures], {1, steps, kFeatures});
      ASSERT_EQ(bits_of(runner.tick(history, values.values<float>())[0]),
                bits_of(whole.run({&input, 1}).outputs[0]))
          << "at tick " << tick;
    }
    history.reset(*engine);
  }
}

}  // namespace tael::test
