#include "compiler/padding.h"

#include <algorithm>
#include <cstring>

#include <gtest/gtest.h>

#include "backends/reference/reference_backend.h"
#include "compiler/keyless_queries.h"
#include "compiler/passes.h"
#include "engine/runner.h"
#include "ops/map.h"
#include "ops/movement.h"
#include "ops/reduce.h"
#include "support/graph_case.h"

namespace tael::test {
namespace {

CaseBuilder named_case(std::string_view name) {
  return std::ranges::find(graph_cases(), name, &GraphCase::name)->build();
}

// Cut short or filled with zeros, along its second axis.
Tensor with_length(const TensorView& tensor, int64_t length) {
  Shape shape = tensor.shape;
  shape[1] = length;
  Tensor result(tensor.dtype, shape);
  const int64_t from = byte_size(tensor.dtype, tensor.shape) / shape[0];
  const int64_t to = byte_size(tensor.dtype, shape) / shape[0];
  for (int64_t row = 0; row < shape[0]; ++row) {
    std::memcpy(static_cast<char*>(result.mutable_view().data) + row * to,
                static_cast<const char*>(tensor.data) + row * from, std::min(from, to));
  }
  return result;
}

// The bytes of all outputs up to the samples' own length, when the inputs are padded by `more`.
std::string outputs_when_padded(const CaseBuilder& c, int64_t more) {
  const int64_t length = c.symbols[1];
  std::vector<Tensor> padded;
  for (const Tensor& sample : c.samples)
    padded.push_back(with_length(sample.view(), length + more));
  std::vector<TensorView> inputs(padded.size());
  std::ranges::transform(padded, inputs.begin(), &Tensor::view);
  Runner runner(std::make_shared<Engine>(c.graph, *make_reference_backend()));
  const Results results = runner.run(inputs);
  std::string bytes;
  for (size_t i = 0; i < results.outputs.size(); ++i) {
    const TensorView& output = results.outputs[i];
    const bool varies = !c.graph.type(c.graph.outputs[i].value).dims[1].is_constant();
    bytes += with_length(output, varies ? length : output.shape[1]).buffer().text();
  }
  return bytes;
}

bool has_keyless_query(const CaseBuilder& c) {
  std::vector<TensorView> inputs(c.samples.size());
  std::ranges::transform(c.samples, inputs.begin(), &Tensor::view);
  return KeylessCheck(c.graph).finds_any(inputs, c.symbols);
}

TEST(Padding, ChangesARowThatIsAllMaskedWhichTheCheckFinds) {
  const CaseBuilder c = named_case("short_encoder");
  EXPECT_TRUE(has_keyless_query(c));
  EXPECT_FALSE(outputs_when_padded(c, 0) == outputs_when_padded(c, 23));
}

TEST(Padding, ChangesNoBitOfAnEncoderThatMasksIt) {
  for (const char* name : {"short_encoder", "pooled_encoder", "long_encoder"}) {
    CaseBuilder c = named_case(name);
    c.samples[1].mutable_values<bool>()[0] = true;  // The first row had no key.
    EXPECT_FALSE(has_keyless_query(c)) << name;
    EXPECT_TRUE(ignores_padding(c.graph)) << name;
    // One gives a vector for every token, masked or not.
    EXPECT_EQ(skips_padding(c.graph), name != std::string_view("long_encoder")) << name;
    EXPECT_TRUE(outputs_when_padded(c, 0) == outputs_when_padded(c, 23)) << name;
  }
}

TEST(Padding, IsNotIgnoredByAnEncoderThatSumsOverIt) {
  const CaseBuilder c = named_case("unpackable_encoder");
  EXPECT_FALSE(ignores_padding(c.graph));
  EXPECT_FALSE(skips_padding(c.graph));
  EXPECT_FALSE(outputs_when_padded(c, 0) == outputs_when_padded(c, 23));
}

TEST(Padding, IsProvedHarmlessExactlyWhereItIsAmongSmallGraphs) {
  using Use = std::function<ValueId(CaseBuilder&, ValueId x, const Dim& length)>;
  const auto sum = [](CaseBuilder& c, ValueId x) {
    return add_reduce(c.graph, x, Reduction::Sum, 1);
  };
  const auto sum_of = [&](Expr (*formula)(Expr)) -> Use {
    return
        [=](CaseBuilder& c, ValueId x, const Dim&) { return sum(c, add_map(c.graph, x, formula)); };
  };
  const Use uses[] = {
      sum_of([](Expr x) { return x * x; }),
      sum_of([](Expr x) { return x + 1; }),
      [](CaseBuilder& c, ValueId x, const Dim&) { return c.dense(x, 4); },
      [&](CaseBuilder& c, ValueId x, const Dim&) { return sum(c, c.dense(x, 4)); },
      [](CaseBuilder& c, ValueId x, const Dim&) {
        return add_reduce(c.graph, x, Reduction::Max, 1);
      },
      [](CaseBuilder& c, ValueId x, const Dim&) { return add_slice(c.graph, x, 1, 0, 1); },
      [](CaseBuilder& c, ValueId x, const Dim& n) { return add_slice(c.graph, x, 1, n - 1, 1); },
      [](CaseBuilder& c, ValueId x, const Dim& n) {
        return add_slice(c.graph, x, 1, n - 1, n, -1);
      },
  };
  for (size_t i = 0; i < std::size(uses); ++i) {
    CaseBuilder c;
    const Dim length = c.symbol("length", 5);
    c.output(uses[i](c, c.input(DType::F32, {length, 3}), length));
    canonicalize(c.graph);
    EXPECT_EQ(ignores_padding(c.graph), outputs_when_padded(c, 0) == outputs_when_padded(c, 4))
        << i;
  }
}

}  // namespace
}  // namespace tael::test
