#include "backends/cuda/codegen/recurrent_steps.h"

#include <algorithm>

#include "backends/cuda/codegen/narrowing.h"
#include "backends/cuda/codegen/recurrent_code.h"
#include "backends/cuda/codegen/source_text.h"
#include "base/arithmetic.h"
#include "base/strings.h"
#include "ops/matmul.h"
#include "ops/recurrent.h"
#include "ops/scalar_math.h"

namespace tael::cuda {
namespace {

// The first of a prepared layer's further values. They follow one another in this order.
constexpr std::string_view kLoopValuesAttribute = "loop_values";
enum LoopValue : uint8_t { kFactors, kBias, kProducts, kStepsDone, kNarrowHidden };

constexpr double kCyclesBetweenProducts = 3200;

ValueId loop_value(const Node& layer, LoopValue which) {
  return static_cast<ValueId>(layer.get<int64_t>(kLoopValuesAttribute) + which);
}

template <class Element>
Tensor rounded_to(const Tensor& matrix, DType dtype) {
  const Tensor result(dtype, matrix.shape());
  std::ranges::transform(matrix.values<float>(), result.buffer().as<Element>(),
                         [](float weight) { return math::cast<Element>(weight); });
  return result;
}

void add_loop_values(Graph& graph, Node& layer) {
  const Tensor weights = *graph.constant(recurrent_inputs(layer).weights);
  const DType dtype = product_type_of(layer).value_or(DType::F32);
  const Dims state = graph.type(layer.outputs[1]).dims;
  // Adding -0 changes no sum.
  const Tensor bias(DType::F32, {weights.shape()[1]});
  std::fill_n(bias.buffer().as<float>(), weights.shape()[1], -0.0F);

  layer.set(kLoopValuesAttribute,
            int64_t{graph.add_constant(dtype == DType::F32 ? weights
                                       : dtype == DType::F16
                                           ? rounded_to<math::Float16>(weights, dtype)
                                           : rounded_to<math::BFloat16>(weights, dtype))});
  graph.add_constant(bias);
  layer.outputs.push_back(graph.add_value({DType::F32, {state[0], weights.shape()[1]}}));
  layer.outputs.push_back(graph.add_value({DType::U64, {1}}));
  if (is_half(dtype)) layer.outputs.push_back(graph.add_value({dtype, state}));
}

WrittenStep write_recurrent_product(const Setting& setting, const Node& layer) {
  const ValueId hidden =
      product_type_of(layer) ? loop_value(layer, kNarrowHidden) : layer.outputs[1];
  KernelWriter writer(setting);
  StepCode code =
      *writer.step({.op = std::string(kLinear.name),
                    .inputs = {hidden, loop_value(layer, kFactors), loop_value(layer, kBias)},
                    .outputs = {loop_value(layer, kProducts)}});
  return {std::move(writer), std::move(code)};
}

// On the tensor cores the two ways differ in their bits, so the rows must have no say.
bool is_better_in_steps(KernelWriter& writer, const Node& node, double product_cycles) {
  const Recurrence layer = describe_recurrence(writer, node);
  const std::optional<ClusterLayout> cluster = lay_out_cluster(layer, writer.setting().target);
  if (!cluster) return true;
  if (layer.on_cores) return layer.width > kWidestNarrowCluster;
  const bool seems_better = product_cycles + kCyclesBetweenProducts <
                            float32_step_cycles(layer, *cluster, writer.setting().target);
  Question question{
      fmt::format("the recurrent layer {}x{}x{}", layer.rows, layer.gates, layer.width),
      {"in steps", "in a cluster"}};
  if (!seems_better) std::ranges::reverse(question.answers);
  return seems_better == (writer.choose(std::move(question)) == 0);
}

// A turn's last steps may lie past the end, and their products are then wasted.
int64_t choose_turn_steps(const Dim& steps) {
  constexpr int64_t kLongestTurn = 64;
  constexpr int64_t kTurnForAnyLength = 8;
  if (!steps.is_constant() || steps.constant() == 0) return kTurnForAnyLength;
  return ceil_div(steps.constant(), ceil_div(steps.constant(), kLongestTurn));
}

// A step whose `run` is, so far, the RecurrentSteps of the kernel's file.
StepCode begin_cells(KernelWriter& writer, const Node& node) {
  writer.include("recurrent_steps.cuh");
  const RecurrentInputs inputs = recurrent_inputs(node);
  const Dims& state = writer.graph().type(node.outputs[1]).dims;
  const std::optional<DType> narrow = product_type_of(node);
  const std::string extra = writer.reader(inputs.extra.value_or(inputs.hidden));
  const std::string put_factor = writer.lambda(
      "put", "(Index i, float value)",
      narrow ? fmt::format("{}[i] = math::cast<{}>(value);",
                           writer.dense(loop_value(node, kNarrowHidden)), type_text(*narrow))
             : "");
  const std::string rows = writer.extent(state[0]);
  return {.kernel = fmt::format("recurrent_by_steps, {}", dtype_name(narrow.value_or(DType::F32))),
          .run = fmt::format(
              "RecurrentSteps<{0}, {1}, {2}, decltype({3}), decltype({4})>{{{5}, {3}, {4}, {6}}}",
              cell_text(node), state[1].constant(), narrow.has_value(), extra, put_factor, rows,
              write_last_state(writer, node)),
          .blocks = ceil_div(writer.expected(product(state)), kDefaultThreads)};
}

WrittenStep write_cells(const Setting& setting, const Node& node, const Dim& all_steps) {
  KernelWriter writer(setting);
  StepCode code = begin_cells(writer, node);
  const std::string steps = writer.extent(all_steps);
  const std::string done = writer.dense(loop_value(node, kStepsDone));
  const std::array arguments{fmt::format("__ldcg({}) + {}", done, writer.number()),
                             steps,
                             writer.dense(loop_value(node, kProducts)),
                             writer.reader(recurrent_inputs(node).projected),
                             write_length(writer, node, steps),
                             writer.put(node.outputs[0])};
  code.run += fmt::format("\n    .advance(blocks, {}, await_inputs);", join(arguments));
  code.awaits_inputs = true;
  writer.complete(code);
  return {std::move(writer), std::move(code)};
}

}  // namespace

void prepare_recurrent_steps(Graph& graph) {
  for (Node& node : graph.nodes) {
    if (node.op == kRecurrent.name && cell_of(node) != Cell::GruResetFirst &&
        graph.type(node.outputs[1]).dims[1].constant() > kWidestCellInOneBlock)
      add_loop_values(graph, node);
  }
}

std::optional<RecurrentLoop> write_recurrent_loop(KernelWriter& writer, const Node& node) {
  if (node.find(kLoopValuesAttribute) == nullptr) return std::nullopt;
  const Setting& setting = writer.setting();
  WrittenStep product = write_recurrent_product(setting, node);
  if (!is_better_in_steps(writer, node, product.code.cycles)) return std::nullopt;

  const Dim& steps = writer.graph().type(node.outputs[0]).dims[1];
  const int64_t turn_steps = choose_turn_steps(steps);
  const ValueId done = loop_value(node, kStepsDone);

  WrittenStep start{KernelWriter(setting)};
  start.code = begin_cells(start.writer, node);
  start.code.run += fmt::format(
      "\n    .start(blocks, {});\nif (blocks.index + threadIdx.x == 0) {}[0] = -{}LL;",
      start.writer.reader(recurrent_inputs(node).hidden), start.writer.dense(done), turn_steps);
  start.code.cycles =
      static_cast<double>(writer.expected(steps)) * (product.code.cycles + kCyclesBetweenProducts);
  start.writer.complete(start.code);

  WrittenStep count{KernelWriter(setting), {.kernel = "count", .threads = 1}};
  count.code.run = fmt::format("{}[0] += {};", count.writer.dense(done), turn_steps);
  return RecurrentLoop{std::move(start),
                       std::move(count),
                       std::move(product),
                       write_cells(setting, node, steps),
                       steps,
                       turn_steps};
}

}  // namespace tael::cuda
