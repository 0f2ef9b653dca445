// Networks in INT8, INT4 and BF16, and tables in fewer bits.

#include <algorithm>

#include "compress/lowering.h"
#include "ops/convolution.h"
#include "ops/gather.h"
#include "ops/integer_linear.h"
#include "ops/map.h"
#include "ops/matmul.h"
#include "ops/movement.h"
#include "support/graph_case.h"

namespace tael::test {
namespace {

using compress::Precision;

IntegerConstants random_integers(CaseBuilder& c, int64_t depth, int64_t width, bool per_row) {
  return {c.random.tensor(DType::I8, {depth, width}, 127), c.random.tensor(DType::F32, {width}),
          c.random.tensor(DType::F32, {width}, 1e-3),      c.random.tensor(DType::F32, {depth}, 40),
          c.random.tensor(DType::F32, {depth}, 10),        per_row};
}

// Offsets, a fixed grid that saturates, and rows that are not finite.
void integer_grids(CaseBuilder& c) {
  const ValueId x = c.hostile_input(DType::F32, {3, 37});
  c.output(add_integer_linear(c.graph, x, random_integers(c, 37, 81, true)));
  c.output(add_integer_linear(c.graph, x, random_integers(c, 37, 48, false)));

  // Halves, which must round to even.
  IntegerConstants halves = random_integers(c, 20, 9, false);
  std::ranges::fill(halves.gains.mutable_values<float>(), 0.5F);
  std::ranges::fill(halves.offsets.mutable_values<float>(), 0.0F);
  const ValueId whole = add_cast(c.graph, c.input(DType::I32, {20}, 300), DType::F32);
  c.output(add_integer_linear(c.graph, whole, halves));
}

// Every product is -128 * -128 or 127 * -128: pairs pass 16 bits, and sums pass float32's 24.
void extreme_integers(CaseBuilder& c) {
  IntegerConstants constants = random_integers(c, 2051, 17, false);
  std::ranges::fill(constants.weights.mutable_values<int8_t>(), -128);
  std::ranges::fill(constants.gains.mutable_values<float>(), 1e6F);
  const ValueId x = add_expand(c.graph, c.input(DType::F32, {1}), {c.batch(), 2051});
  c.output(add_integer_linear(c.graph, x, constants));
}

// AVX2 takes weights of up to 64 as bytes. The second product has the largest pairs that those
// allow, and the third has pairs that would saturate.
void seven_bit_weights(CaseBuilder& c) {
  const auto add_product = [&](ValueId x, int64_t width, bool per_row, std::optional<int8_t> all) {
    const int64_t depth = c.graph.type(x).dims.back().constant();
    IntegerConstants constants = random_integers(c, depth, width, per_row);
    for (int8_t& weight : constants.weights.mutable_values<int8_t>())
      weight = all.value_or(weight / 2);
    std::ranges::fill(constants.gains.mutable_values<float>(), all ? 1e6F : 90.0F);
    std::ranges::fill(constants.offsets.mutable_values<float>(), 3.0F);
    c.output(add_integer_linear(c.graph, x, constants));
  };
  const ValueId x = c.hostile_input(DType::F32, {3, 101});
  add_product(x, 83, true, std::nullopt);
  add_product(x, 16, false, -64);
  add_product(x, 16, false, 65);
  const Window window{{{.size = 3, .before = 1, .count = 9}}};
  add_product(add_unfold(c.graph, c.hostile_input(DType::F32, {9, 12}), window), 20, false,
              std::nullopt);
}

// Small whole numbers have exact sums in any order, so even a processor's own instructions for
// BF16 must give the reference's bits.
void whole_bfloats(CaseBuilder& c) {
  const auto whole = [&](ValueId x) {
    return add_map(c.graph, x, [](Expr v) { return Expr::apply(ScalarOp::Round, v); });
  };
  const auto product = [&](ValueId x, int64_t width) {
    const int64_t depth = c.graph.type(x).dims.back().constant();
    return add_matmul(c.graph, x, whole(c.weights({depth, width}, 9)));
  };
  const auto rectified = [&](ValueId a, ValueId b) {
    return add_map(c.graph, a, b, [](Expr x, Expr y) { return relu(x + y); });
  };
  // Numbers past 256 are rounded as they enter a product.
  const ValueId x = whole(c.input(DType::F32, {3, 131}, 400));
  for (const int64_t width : {9, 32, 83, 100}) c.output(product(x, width));
  c.output(rectified(product(x, 80), c.input(DType::F32, {3, 80}, 1000)));
  for (const int64_t channels : {3, 10}) {
    const Window window{{{.size = 3, .dilation = 2, .before = 2, .count = 7}}};
    c.output(
        product(add_unfold(c.graph, whole(c.input(DType::F32, {7, channels}, 9)), window), 20));
  }
}

void narrow_tables(CaseBuilder& c) {
  const ValueId ids = c.input(DType::I64, {3}, 51);  // A few are out of range.
  for (int table = 0; table < 4; ++table)
    c.output(add_gather(c.graph, c.weights({50, 18}), ids, 0));
  c.graph = compress::Lowering(c.graph).lower(
      std::vector{Precision::Fp16, Precision::Bf16, Precision::Int8, Precision::Int4});
}

}  // namespace

GraphCase lowered_case(const GraphCase& source, Precision precision) {
  return {fmt::format("{}_{}", compress::precision_name(precision), source.name),
          [precision, source](CaseBuilder& c) {
            c = source.build();
            compress::Lowering lowering(c.graph);
            compress::Plan plan = lowering.unchanged();
            for (size_t layer = 0; layer < plan.size(); ++layer) {
              if (lowering.obstacle(layer, precision).empty()) plan[layer] = precision;
            }
            c.graph = lowering.lower(plan);
          }};
}

void add_integer_cases(std::vector<GraphCase>& cases) {
  for (const char* name :
       {"credit_tower", "odd_tower", "normed_tower", "deep_and_cross", "short_encoder"})
    cases.push_back(lowered_case(find_case(cases, name), Precision::Int8));
  cases.push_back(lowered_case(find_case(cases, "odd_tower"), Precision::Int4));
  cases.push_back({"integer_grids", integer_grids});
  cases.push_back({"extreme_integers", extreme_integers});
  cases.push_back({"seven_bit_weights", seven_bit_weights});
  cases.push_back(lowered_case({"whole_numbers", whole_bfloats}, Precision::Bf16));
  cases.push_back({"narrow_tables", narrow_tables});
}

}  // namespace tael::test
