// The tensor cores, and the choices that tuning may make. These need a GPU.

#include <algorithm>
#include <cmath>
#include <cstring>

#include "backends/cpu/cpu_backend.h"
#include "cuda/on_gpu.h"
#include "ops/attention.h"
#include "ops/map.h"
#include "ops/matmul.h"
#include "ops/movement.h"
#include "ops/recurrent.h"
#include "ops/reduce.h"

namespace tael::cuda {
namespace {

using compress::Precision;
using test::CaseBuilder;
using test::GraphCase;

// Each output's values for a call of `rows` rows, which go round the samples.
std::vector<std::vector<float>> outputs_for(Runner& runner, const CaseBuilder& built,
                                            int64_t rows) {
  std::vector<Tensor> tensors;
  std::vector<TensorView> inputs;
  for (const Tensor& sample : built.samples) {
    Shape shape = sample.shape();
    shape[0] = rows;
    const Buffer& whole = tensors.emplace_back(sample.dtype(), shape).buffer();
    for (size_t at = 0; at < whole.size(); at += sample.buffer().size())
      std::memcpy(whole.data() + at, sample.buffer().data(),
                  std::min(sample.buffer().size(), whole.size() - at));
    inputs.push_back(tensors.back().view());
  }
  std::vector<std::vector<float>> outputs;
  for (const TensorView& output : runner.run(inputs).outputs)
    outputs.emplace_back(output.values<float>().begin(), output.values<float>().end());
  return outputs;
}

// Gives attention the operands that the tensor cores get, in float32.
void round_attention_operands(Graph& graph) {
  for (Node& node : std::exchange(graph.nodes, {})) {
    for (ValueId& operand : std::span(node.inputs).first(node.op == kAttention.name ? 3 : 0))
      operand = add_cast(graph, add_cast(graph, operand, DType::F16), DType::F32);
    graph.nodes.push_back(std::move(node));
  }
}

// A case, and what the GPU makes of its samples in one call.
class Baseline {
 public:
  Baseline(const GraphCase& source, const Backend& gpu) : built_(source.build()), gpu_(gpu) {
    Runner runner = start({});
    outputs_ = outputs_for(runner, built_, CaseBuilder::kRows);
  }

  Runner start(std::vector<TunedChoice> tuning) const {
    Graph graph = built_.graph;
    graph.tuning = std::move(tuning);
    return Runner(std::make_shared<Engine>(std::move(graph), gpu_));
  }

  std::vector<Question> questions(const Runner& runner, int64_t rows) const {
    std::vector<int64_t> symbols = built_.symbols;
    symbols[kBatchSymbol] = rows;
    return runner.engine().program().questions(symbols);
  }

  // The CPU has the reference's bits, and is far quicker.
  void expect_near_reference(double tolerance, void (*adapt)(Graph&) = nullptr) const {
    Graph graph = built_.graph;
    if (adapt != nullptr) adapt(graph);
    Runner reference(std::make_shared<Engine>(std::move(graph), *make_cpu_backend()));
    const auto expected = outputs_for(reference, built_, CaseBuilder::kRows);
    for (size_t output = 0; output < expected.size(); ++output) {
      for (size_t at = 0; at < expected[output].size(); ++at) {
        const float wanted = expected[output][at];
        if (std::isnan(wanted) && std::isnan(outputs_[output][at])) continue;
        ASSERT_NEAR(outputs_[output][at], wanted, tolerance * (1 + std::abs(wanted)))
            << "at element " << at << " of output " << output;
      }
    }
  }

  void expect_same_bits(Runner& runner, int64_t rows) const {
    const auto got = outputs_for(runner, built_, rows);
    for (size_t output = 0; output < got.size(); ++output) {
      for (size_t at = 0; at < got[output].size(); ++at) {
        ASSERT_EQ(std::bit_cast<uint32_t>(got[output][at]),
                  std::bit_cast<uint32_t>(outputs_[output][at % outputs_[output].size()]))
            << "at element " << at << " of output " << output << ", with " << rows << " rows";
      }
    }
  }

 private:
  CaseBuilder built_;
  const Backend& gpu_;
  std::vector<std::vector<float>> outputs_;
};

// The second product reads the first one's result as that is stored.
GraphCase two_products(int64_t depth, int64_t width, bool gives_first) {
  return {fmt::format("products_{}x{}", depth, width), [=](CaseBuilder& c) {
            const ValueId first = add_map(c.graph, c.dense(c.input(DType::F32, {depth}), width),
                                          [](Expr sum) { return relu(sum); });
            c.output(gives_first ? first : c.dense(first, 136));
          }};
}

class InPrecision : public OnGpu, public testing::WithParamInterface<Precision> {
 protected:
  Baseline baseline(const GraphCase& source) const {
    return {test::lowered_case(source, GetParam()), *backend_};
  }

  // For a recurrent layer, whose R follows a float16 or bfloat16 product.
  static double tolerance() {
    return GetParam() == Precision::Bf16 ? 32e-3 : GetParam() == Precision::Fp16 ? 4e-3 : 0;
  }

  void expect_every_answer_agrees(const Baseline& expected, int64_t rows) const {
    const auto check = [&](const std::vector<TunedChoice>& tuning) {
      Runner runner = expected.start(tuning);
      const std::vector<Question> asked = expected.questions(runner, rows);
      const auto settled = std::ranges::find(asked, tuning.back().question, &Question::name);
      ASSERT_NE(settled, asked.end());
      EXPECT_EQ(settled->answers[0], tuning.back().answer);
      SCOPED_TRACE(tuning.back().answer);
      expected.expect_same_bits(runner, rows);
    };

    std::vector<TunedChoice> form;
    for (const Question& first : expected.questions(expected.start({}), rows)) {
      if (!first.name.starts_with("the form")) continue;
      for (const std::string& answer : first.answers)
        check({{backend_->hardware(), first.name, answer}});
      form = {{backend_->hardware(), first.name, "step by step"}};
    }
    for (const Question& question : expected.questions(expected.start(form), rows)) {
      if (question.name.starts_with("the form")) continue;
      for (const std::string& answer : question.answers) {
        std::vector<TunedChoice> tuning = form;
        tuning.push_back({backend_->hardware(), question.name, answer});
        check(tuning);
      }
    }
  }
};

TEST_P(InPrecision, AProductIsTheReferenceButForTheOrderOfItsSums) {
  for (const auto& [depth, width] : {std::pair{8, 8}, {23, 97}, {128, 256}, {3072, 72}}) {
    SCOPED_TRACE(fmt::format("{} x {}", depth, width));
    baseline(two_products(depth, width, true)).expect_near_reference(2e-5);
  }
}

TEST_P(InPrecision, EveryTuningOfASmallNetworkGivesTheSameBits) {
  const Baseline expected = baseline(two_products(90, 72, false));
  for (const int64_t rows : {1, 30, 500}) expect_every_answer_agrees(expected, rows);
}

TEST_P(InPrecision, EveryTuningOfALargeNetworkGivesTheSameBits) {
  const Baseline expected = baseline(two_products(300, 1040, false));
  for (const int64_t rows : {60, 1900}) expect_every_answer_agrees(expected, rows);
}

INSTANTIATE_TEST_SUITE_P(, InPrecision,
                         testing::Values(Precision::Fp32, Precision::Fp16, Precision::Bf16,
                                         Precision::Int8),
                         [](const auto& test) {
                           return std::string(compress::precision_name(test.param));
                         });

TEST_F(OnGpu, TheQuickErfIsNearTheReference) {
  const GraphCase gelu{
      "gelu", [](CaseBuilder& c) {
        const ValueId sums = c.dense(c.input(DType::F32, {1}, 3), 500);
        c.output(add_map(c.graph, sums, [](Expr sum) { return erf(sum / sum.like(1.4142135)); }));
      }};
  Baseline(test::lowered_case(gelu, Precision::Fp16), *backend_).expect_near_reference(1e-6);
}

// A layer too wide for the registers and the shared memory of a cluster.
TEST_P(InPrecision, TheWidestRecurrentLayerIsNearTheReferenceAndTheSameInAnyBatch) {
  const GraphCase widest{"widest", [](CaseBuilder& c) {
                           constexpr int64_t kWidth = 1000;
                           const RecurrentInputs inputs{
                               c.dense(c.input(DType::F32, {3, 4}), 4 * kWidth),
                               c.weights({kWidth, 4 * kWidth}, 0.03), c.input(DType::F32, {kWidth}),
                               c.input(DType::F32, {kWidth})};
                           c.output(add_recurrent(c.graph, inputs, Cell::Lstm, false)[1]);
                         }};
  const Baseline expected = baseline(widest);
  expected.expect_near_reference(tolerance());
  Runner runner = expected.start({});
  for (const int64_t rows : {1, 9, 300}) expected.expect_same_bits(runner, rows);
}

// Its length is no multiple of a turn of the loop, and each row has a length of its own.
GraphCase ragged_layer(Cell cell, int64_t width, bool reverse) {
  return {"ragged_layer", [=](CaseBuilder& c) {
            constexpr int64_t kSteps = 11;
            const int64_t columns = gate_count(cell) * width;
            RecurrentInputs inputs{
                c.dense(c.input(DType::F32, {c.symbol("length", kSteps), 4}), columns),
                c.weights({width, columns}, 0.02), c.input(DType::F32, {width})};
            if (cell == Cell::Lstm) inputs.extra = c.input(DType::F32, {width});
            if (cell == Cell::Gru) inputs.extra = c.weights({width});
            std::vector<int64_t> lengths(CaseBuilder::kRows);
            for (int64_t row = 0; int64_t& length : lengths) length = row++ * 5 % (kSteps + 1);
            inputs.lengths = c.input(Tensor::of({CaseBuilder::kRows}, lengths), {});
            for (const ValueId output : add_recurrent(c.graph, inputs, cell, reverse))
              c.output(output);
          }};
}

TEST_P(InPrecision, ALayerThatRunsStepByStepKeepsEachRowsLengthAndDirection) {
  for (const GraphCase& layer :
       {ragged_layer(Cell::Lstm, 530, true), ragged_layer(Cell::Gru, 1100, false),
        ragged_layer(Cell::Tanh, 2100, false)}) {
    const Baseline expected = baseline(layer);
    expected.expect_near_reference(tolerance());
    Runner runner = expected.start({});
    for (const int64_t rows : {1, 9}) expected.expect_same_bits(runner, rows);
  }
}

TEST_F(OnGpu, AFloat32LayerHasTheSameBitsInAClusterAndInSteps) {
  const Baseline expected(ragged_layer(Cell::Gru, 300, true), *backend_);
  expected.expect_near_reference(0);
  for (const Question& question : expected.questions(expected.start({}), 8)) {
    if (!question.name.starts_with("the recurrent layer")) continue;
    for (const std::string& answer : question.answers) {
      Runner runner = expected.start({{backend_->hardware(), question.name, answer}});
      expected.expect_same_bits(runner, 8);
    }
  }
}

// The keys take two spans, with masked ones among them, and the heads come in several widths.
TEST_F(OnGpu, LongAttentionInHalfIsNearTheReferenceAndTheSameInAnyBatch) {
  for (const auto& [width, band] :
       {std::pair{64, Band{}}, {40, Band{200, 0}}, {104, Band{.after = 0}}}) {
    SCOPED_TRACE(width);
    const AttentionShape shape{.head_width = width,
                               .scale = 0.1,
                               .key_column = width,
                               .value_column = 2 * width,
                               .band = band};
    const GraphCase source{
        "long", [&](CaseBuilder& c) {
          const ValueId x = c.input(DType::F32, {700, 1});
          const ValueId tokens = c.dense(add_concat(c.graph, {x, c.input(DType::F32, {700, 7})}, 2),
                                         3 * shape.head_width);
          const ValueId bias = add_map(
              c.graph, x, [](Expr e) { return select(e < e.like(-0.8), e.like(kMaskedBias), e); });
          c.output(add_reduce(c.graph,
                              add_attention(c.graph, {tokens, tokens, tokens, bias}, shape),
                              Reduction::Mean, 2));
        }};
    const Baseline expected(test::lowered_case(source, Precision::Fp16), *backend_);
    expected.expect_near_reference(1e-3);
    Runner runner = expected.start({});
    expected.expect_same_bits(runner, 1);
  }
}

// The layer's epilogue goes back to raw amounts, which float16 could not hold.
TEST_F(OnGpu, AProductOfRawAmountsDoesNotOverflowInHalf) {
  const GraphCase raw{
      "raw", [](CaseBuilder& c) {
        const ValueId amounts = add_map(c.graph, c.dense(c.input(DType::F32, {9, 8}), 16),
                                        [](Expr sum) { return abs(sum) * 1e6; });
        c.output(add_matmul(c.graph, amounts, add_transpose(c.graph, amounts, {0, 2, 1})));
      }};
  Baseline(test::lowered_case(raw, Precision::Fp16), *backend_).expect_near_reference(1e-4);
}

class InHalf : public OnGpu, public testing::WithParamInterface<const char*> {};

// A sum that differs in its last place can round the next layer's input the other way, so the
// tolerance is a few units in the last place of float16.
TEST_P(InHalf, IsNearTheReferenceAndTheSameInAnyBatch) {
  const Baseline expected(
      test::lowered_case(test::find_case(test::graph_cases(), GetParam()), Precision::Fp16),
      *backend_);
  expected.expect_near_reference(4e-3);
  Runner runner = expected.start({});
  for (const int64_t rows : {1, 2, 7, 16, 33, 203, 1031, 1})
    expected.expect_same_bits(runner, rows);
}

INSTANTIATE_TEST_SUITE_P(, InHalf,
                         testing::Values("normed_tower", "deep_and_cross", "neighbourhood",
                                         "leaves_into_network", "short_encoder", "long_encoder",
                                         "encoder_of_many_keys", "lstm_in_registers", "gru_ragged",
                                         "lstm_ragged", "lstm_beyond_registers", "gru_in_a_cluster",
                                         "tanh_cell_in_a_cluster", "lstm_stack", "gru_stack",
                                         "computed_factors", "long_computed_factors",
                                         "residual_images", "wide_channels", "dilated_stack",
                                         "separable_layers"),
                         [](const auto& test) { return test.param; });

class AttentionInHalf : public InHalf {};

// These cases add up all of a query's columns, and with them the rounding of the operands.
TEST_P(AttentionInHalf, IsNearTheReferenceAndTheSameInAnyBatch) {
  const GraphCase& source =
      test::find_case(test::graph_cases(), fmt::format("attention_{}", GetParam()));
  const Baseline expected(test::lowered_case(source, Precision::Fp16), *backend_);
  expected.expect_near_reference(4e-3, round_attention_operands);
  Runner runner = expected.start({});
  for (const int64_t rows : {1, 7, 203}) expected.expect_same_bits(runner, rows);
}

INSTANTIATE_TEST_SUITE_P(, AttentionInHalf,
                         testing::Values("grouped", "causal", "causal_last_query", "causal_packed",
                                         "window", "window_packed", "keyless_mean", "keyless_nan",
                                         "relative_bias_packed", "computed_bias"),
                         [](const auto& test) { return test.param; });

}  // namespace
}  // namespace tael::cuda
