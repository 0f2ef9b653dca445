#include "compress/sample.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <random>

#include "compiler/passes.h"
#include "ops/attention.h"
#include "ops/map.h"

namespace tael::compress {
namespace {

constexpr int64_t kSampleBatchRows = 64;

size_t bytes_in_row(const Tensor& tensor) {
  return tensor.buffer().size() / std::max<int64_t>(tensor.shape()[0], 1);
}

// The mask of the attention that reads tokens shaped like this value's.
std::optional<ValueId> token_mask_for(const Graph& graph, ValueId value) {
  const Dims& dims = graph.type(value).dims;
  for (const Node& node : graph.nodes) {
    const auto bias = node.op == kAttention.name ? attention_inputs(node).bias : std::nullopt;
    if (bias && dims.size() == 3 && graph.type(*bias).dims == Dims{dims[0], dims[1], 1})
      return bias;
  }
  return std::nullopt;
}

}  // namespace

Sample Sample::subset(std::span<const int64_t> chosen) const {
  Sample part;
  for (const Tensor& whole : inputs) {
    Shape shape = whole.shape();
    shape[0] = std::ssize(chosen);
    const Tensor taken(whole.dtype(), shape);
    const size_t bytes = bytes_in_row(whole);
    std::byte* next = taken.buffer().data();
    for (const int64_t row : chosen)
      next = std::copy_n(whole.buffer().data() + row * bytes, bytes, next);
    part.inputs.push_back(whole.dtype() == DType::String ? Tensor::copy_of(taken.view()) : taken);
  }
  for (size_t at = 0; !labels.empty() && at < chosen.size(); ++at)
    part.labels.push_back(labels[chosen[at]]);
  return part;
}

Sample Sample::head(int64_t count) const {
  std::vector<int64_t> first(std::min(count, rows()));
  std::iota(first.begin(), first.end(), 0);
  return subset(first);
}

SplitSample split_sample(const Sample& sample, int64_t most) {
  std::vector<int64_t> order(sample.rows());
  std::mt19937_64 random(1);  // Its numbers are the same everywhere, which std::shuffle's are not.
  for (size_t row = 0; row < order.size(); ++row)
    order[row] = std::exchange(order[random() % (row + 1)], static_cast<int64_t>(row));
  const int64_t count = std::min(most, sample.rows() / 2);
  return {sample.subset(std::span(order).first(count)),
          sample.subset(std::span(order).subspan(count))};
}

void for_each_batch(const Engine& engine, const Sample& sample,
                    FunctionRef<void(std::span<const TensorView>)> visit) {
  const int64_t step = engine.batches_rows() ? kSampleBatchRows : 1;
  std::vector<TensorView> views(sample.inputs.size());
  for (int64_t first = 0; first < sample.rows(); first += step) {
    for (size_t index = 0; index < views.size(); ++index) {
      const Tensor& whole = sample.inputs[index];
      views[index] = whole.view();
      views[index].shape[0] = std::min(step, sample.rows() - first);
      views[index].data = whole.buffer().data() + first * bytes_in_row(whole);
    }
    visit(views);
  }
}

Runner Workbench::runner_for(Graph graph, const EngineOptions& options) const {
  const Backend& backend = is_portable(graph) ? cpu : target;
  return Runner(std::make_shared<Engine>(std::move(graph), backend, options), threads);
}

Runner Workbench::observer(Graph graph, std::span<const ValueId> values) const {
  graph.outputs.clear();
  graph.states.clear();
  for (ValueId value : values) {
    // Selecting keeps the tokens packed, so padding is not even computed.
    if (const std::optional<ValueId> bias = token_mask_for(graph, value)) {
      const ValueId visible =
          add_map(graph, *bias, [](Expr x) { return !(x <= x.like(kMaskedBias)); });
      value = add_map(graph, visible, value,
                      [](Expr seen, Expr x) { return select(seen, x, x.like(NAN)); });
    }
    graph.outputs.push_back({std::to_string(graph.outputs.size()), value});
  }
  return runner_for(std::move(graph));
}

bool is_finite_line(std::span<const float> line) {
  return std::ranges::all_of(line, [](float value) { return std::isfinite(value); });
}

}  // namespace tael::compress
