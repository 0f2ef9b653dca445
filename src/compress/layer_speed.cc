#include "compress/layer_speed.h"

#include <algorithm>
#include <random>

#include "compress/lowering.h"
#include "ops/gather.h"
#include "ops/matmul.h"

namespace tael::compress {
namespace {

constexpr double kLayerRaceSeconds = 0.03;
constexpr int64_t kMostTimedLines = 1 << 14;

}  // namespace

RaceTimes LayerTimer::time(const Layer& layer, Precision precision) {
  const Node& node = graph_.nodes[layer.node];
  const int64_t elements = product(graph_.type(node.outputs[0]).dims).evaluate(symbols_);
  const int64_t lines = std::clamp<int64_t>(elements / layer.width, 1, kMostTimedLines);
  const std::tuple key{layer.is_table, layer.rows, layer.width, lines, precision};
  if (const auto found = known_.find(key); found != known_.end()) return found->second;

  Graph alone;
  const Dim batch = Dim::symbol(kBatchSymbol);
  const ValueId weights = alone.add_constant(*graph_.constant(layer.weights));
  std::mt19937_64 random(1);
  Tensor input;
  ValueId result = 0;
  if (layer.is_table) {
    input = Tensor(DType::I64, {lines});
    for (int64_t& id : input.mutable_values<int64_t>())
      id = static_cast<int64_t>(random() % layer.rows);
    result = add_gather(alone, weights, alone.add_input("ids", {DType::I64, {batch}}), 0);
  } else {
    input = Tensor(DType::F32, {lines, layer.rows});
    for (float& x : input.mutable_values<float>()) x = static_cast<float>(random() % 256) / 128 - 1;
    const ValueId bias = alone.add_constant(*graph_.constant(node.inputs[2]));
    result =
        add_linear(alone, alone.add_input("x", {DType::F32, {batch, layer.rows}}), weights, bias);
  }
  alone.outputs = {{"y", result}};

  const auto start = [&](Graph graph) {
    return Runner(std::make_shared<Engine>(std::move(graph), bench_.target), bench_.timed_threads);
  };
  Runner wide = start(alone);
  Runner narrow = start(Lowering(alone).lower({&precision, 1}));
  return known_[key] = race(wide, narrow, {&input, 1}, kLayerRaceSeconds);
}

}  // namespace tael::compress
