// Convolutions and pooling.

#include "ops/convolution.h"
#include "ops/integer_linear.h"
#include "ops/map.h"
#include "ops/movement.h"
#include "support/graph_case.h"

namespace tael::test {
namespace {

// With the same padding at both ends.
struct Taps {
  int64_t size = 1;
  int64_t stride = 1;
  int64_t pad = 0;
  int64_t dilation = 1;
};

Window window_for(const CaseBuilder& c, ValueId x, const std::vector<Taps>& axes) {
  Window window;
  for (const Taps& taps : axes) {
    Window::Axis axis{taps.size, taps.stride, taps.dilation, taps.pad};
    const Dim& extent = c.graph.type(x).dims[window.axes.size() + 1];
    axis.count = floor_div(extent + 2 * taps.pad - axis.reach(), taps.stride) + 1;
    window.axes.push_back(axis);
  }
  return window;
}

ValueId convolved(CaseBuilder& c, ValueId x, const std::vector<Taps>& axes, int64_t width) {
  return c.dense(add_unfold(c.graph, x, window_for(c, x, axes)), width);
}

ValueId depthwise(CaseBuilder& c, ValueId x, const std::vector<Taps>& axes) {
  const Window window = window_for(c, x, axes);
  const int64_t channels = c.graph.type(x).dims.back().constant();
  return add_depthwise(c.graph, x, c.weights({window.taps(), channels}, 0.4), c.weights({channels}),
                       window);
}

ValueId pooled(CaseBuilder& c, ValueId x, const std::vector<Taps>& axes, Reduction reduction) {
  return add_pool(c.graph, x, window_for(c, x, axes), reduction);
}

ValueId rectified(CaseBuilder& c, ValueId x) {
  return add_map(c.graph, x, [](Expr v) { return relu(v); });
}

// A ResNet as an importer leaves it, with the channels first between the layers.
void residual_images(CaseBuilder& c) {
  const auto layer = [&](ValueId x, Taps taps, int64_t width) {
    const ValueId y = convolved(c, add_transpose(c.graph, x, {0, 2, 3, 1}), {taps, taps}, width);
    return add_map(c.graph, add_transpose(c.graph, y, {0, 3, 1, 2}), c.weights({width, 1, 1}),
                   [](Expr v, Expr scale) { return v * scale; });
  };
  const auto joined = [&](ValueId a, ValueId b) {
    return add_map(c.graph, a, b, [](Expr u, Expr v) { return relu(u + v); });
  };
  ValueId x = rectified(c, layer(c.input(DType::F32, {3, 13, 11}), {5, 2, 2}, 16));
  x = pooled(c, add_transpose(c.graph, x, {0, 2, 3, 1}), {{3, 2, 1}, {3, 2, 1}}, Reduction::Max);
  x = add_transpose(c.graph, x, {0, 3, 1, 2});
  x = joined(x, layer(rectified(c, layer(x, {3, 1, 1}, 16)), {3, 1, 1}, 16));
  x = add_concat(c.graph, {x, layer(x, {1}, 8)}, 1);
  x = joined(layer(x, {1, 2}, 72), layer(x, {3, 2, 1}, 72));
  x = add_reduce(c.graph, add_reduce(c.graph, x, Reduction::Mean, 3), Reduction::Mean, 2);
  c.output(c.dense(add_reshape(c.graph, x, {c.batch(), 72}), 5));
}

// Channels in whole runs of a product's sum, as in a real network.
void wide_channels(CaseBuilder& c) {
  const ValueId x = c.input(DType::F32, {3, 3, 64});
  c.output(rectified(c, convolved(c, x, {{3, 1, 1}, {3, 1, 1}}, 32)));
  c.output(convolved(c, x, {{1, 2}, {1, 2}}, 80));
}

// Causal layers over any length: one padded by a join, and one cut back by a slice.
void dilated_stack(CaseBuilder& c) {
  const Dim length = c.symbol("length", 19);
  const ValueId x = c.hostile_input(DType::F32, {length, 7});
  const ValueId zeros =
      add_expand(c.graph, c.graph.add_constant(Tensor(DType::F32, {})), {c.batch(), 2, 7});
  const ValueId first = rectified(c, convolved(c, add_concat(c.graph, {zeros, x}, 1), {{3}}, 24));
  const ValueId second = add_slice(c.graph, convolved(c, first, {{3, 1, 8, 4}}, 24), 1, 0, length);
  const ValueId y = add_map(c.graph, first, second, [](Expr a, Expr b) { return a + tanh(b); });
  c.output(convolved(c, y, {{4, 3, 2}}, 3));
}

// A causal stack of which only the last position is read.
void last_of_a_stack(CaseBuilder& c) {
  ValueId x = c.dense(c.input(DType::F32, {24, 5}), 16);
  for (const int64_t dilation : {1, 2, 4, 8}) {
    const ValueId y = convolved(c, x, {{3, 1, 2 * dilation, dilation}}, 16);
    x = add_map(c.graph, x, add_slice(c.graph, y, 1, 0, 24),
                [](Expr a, Expr b) { return a + relu(b); });
  }
  c.output(c.dense(add_slice(c.graph, x, 1, 23, 1), 2));
}

void separable_layers(CaseBuilder& c) {
  const ValueId x = c.hostile_input(DType::F32, {6, 9, 19});
  const ValueId y = add_map(c.graph, depthwise(c, x, {{3, 1, 1}, {3, 1, 1}}), x,
                            [](Expr a, Expr b) { return a * sigmoid(a) + b; });
  c.output(rectified(c, depthwise(c, c.dense(y, 80), {{3, 2, 1}, {2, 2, 3, 3}})));
  c.output(depthwise(c, c.input(DType::F32, {c.symbol("length", 12), 3}), {{7, 1, 3}}));
}

// Windows that lie wholly outside, three axes, one channel, and other types.
void odd_windows(CaseBuilder& c) {
  const ValueId x = c.hostile_input(DType::F32, {3, 4, 5, 2});
  const std::vector<Taps> taps{{2, 1, 1}, {1, 2, 3}, {3, 2, 1, 2}};
  c.output(add_unfold(c.graph, x, window_for(c, x, taps)));
  c.output(convolved(c, x, taps, 17));
  c.output(pooled(c, x, taps, Reduction::Sum));
  c.output(pooled(c, x, taps, Reduction::Max));
  c.output(add_unfold(c.graph, x, {{{2, 1, 1, -1, 3}, {1, 1, 1, 0, 4}, {2, 3, 1, -2, 2}}}));
  const ValueId book = c.input(DType::F32, {6, 8, 1});
  c.output(convolved(c, convolved(c, book, {{}, {2, 2}}, 32), {{4}, {}}, 9));
  c.output(pooled(c, c.hostile_input(DType::F32, {9, 37}), {{3, 2, 1}}, Reduction::Max));
  const ValueId bytes = c.input(DType::I8, {7, 3}, 100);
  c.output(pooled(c, bytes, {{3, 2, 1}}, Reduction::Max));
  c.output(add_unfold(c.graph, bytes, window_for(c, bytes, {{3, 2, 1}})));
}

// One grid for all the elements, as in a Q/DQ model, with a few that are not finite.
void windows_on_a_grid(CaseBuilder& c) {
  for (const int64_t channels : {3, 12}) {
    const ValueId x = c.input(DType::F32, {7, 6, channels});
    c.samples.back().mutable_values<float>()[1000] = math::infinity<float>();
    for (const Taps taps : {Taps{3, 1, 1}, Taps{2, 2, 0, 2}}) {
      const Window window = window_for(c, x, {taps, taps});
      const int64_t depth = window.taps() * channels;
      const auto repeated = [&](float value) {
        return Tensor::of({depth}, std::vector(depth, value));
      };
      c.output(add_integer_linear(
          c.graph, add_unfold(c.graph, x, window),
          {c.random.tensor(DType::I8, {depth, 20}, 127), c.random.tensor(DType::F32, {20}),
           c.random.tensor(DType::F32, {20}, 1e-3), repeated(150), repeated(-7), false}));
    }
  }
}

}  // namespace

void add_window_cases(std::vector<GraphCase>& cases) {
  cases.push_back({"residual_images", residual_images});
  cases.push_back({"wide_channels", wide_channels});
  cases.push_back({"dilated_stack", dilated_stack});
  cases.push_back({"last_of_a_stack", last_of_a_stack});
  cases.push_back({"separable_layers", separable_layers});
  cases.push_back({"odd_windows", odd_windows});
  cases.push_back({"windows_on_a_grid", windows_on_a_grid});
  for (const char* name : {"residual_images", "dilated_stack"})
    cases.push_back(lowered_case(find_case(cases, name), compress::Precision::Int8));
}

}  // namespace tael::test
