#include "compress/pruning.h"

#include <algorithm>

#include "base/strings.h"
#include "compiler/passes.h"
#include "compress/layers.h"
#include "compress/prunable.h"
#include "compress/refit.h"

namespace tael::compress {
namespace {

// A fit gains little from more lines than this, and each costs a run of two models.
int64_t enough_lines(int64_t depth) { return std::max<int64_t>(16 * depth, 16384); }

Moments observe_reader(const Graph& original, const Graph& pruned, const Node& reader,
                       const Sample& sample, const Workbench& bench) {
  const Shape shape = pruned.constant(reader.inputs[1])->shape();
  Moments moments(shape[0], shape[1], bench);
  Runner student = bench.observer(pruned, {reader.inputs.data(), 1});
  Runner teacher = bench.observer(original, reader.outputs);
  for_each_batch(student.engine(), sample, [&](std::span<const TensorView> inputs) {
    if (moments.lines() >= enough_lines(shape[0])) return;
    auto x = student.run(inputs).outputs[0].values<float>();
    auto y = teacher.run(inputs).outputs[0].values<float>();
    for (; !x.empty(); x = x.subspan(shape[0]), y = y.subspan(shape[1])) {
      if (is_finite_line(x.first(shape[0])) && is_finite_line(y.first(shape[1])))
        moments.add(x.first(shape[0]), y.first(shape[1]));
    }
  });
  moments.finish();
  if (moments.lines() == 0) fail(ErrorCode::InvalidArgument, "no row gives it finite inputs");
  return moments;
}

}  // namespace

std::vector<PrunedLayer> prune(Graph& graph, const PruningShares& shares, const Sample& sample,
                               const Workbench& bench) {
  const Graph original = graph;
  const std::vector<Layer> layers = find_layers(graph);
  std::vector<PrunedLayer> pruned;
  for (const Prunable& group : find_prunables(original)) {
    const double share = group.is_heads ? shares.heads : shares.channels;
    const int64_t count = std::min(
        static_cast<int64_t>(share * static_cast<double>(group.units) + 1e-9), group.units - 1);
    if (count == 0) continue;
    const Node reader = graph.nodes[group.reader];
    const std::string& name = std::ranges::find(layers, group.reader, &Layer::node)->name;
    const Refit refit = at_place(fmt::format("layer '{}'", name), [&] {
      return remove_and_refit(observe_reader(original, graph, reader, sample, bench),
                              *graph.constant(reader.inputs[1]), group.unit_width, count);
    });
    shrink(graph, group, refit.kept_units, refit.weights, refit.bias);
    pruned.push_back({name, group.is_heads, group.units, group.units - count, refit.error});
  }
  if (pruned.empty()) {
    fail(ErrorCode::InvalidArgument,
         "nothing can be pruned. It takes attention heads, or 16 or more channels between two FP32 "
         "products with only element-wise steps between them, and a share that comes to at least "
         "one");
  }
  remove_dead_code(graph);
  return pruned;
}

std::string summarize_pruning(std::span<const PrunedLayer> layers) {
  std::vector<std::string> parts;
  for (const bool heads : {true, false}) {
    int64_t before = 0;
    int64_t after = 0;
    for (const PrunedLayer& layer : layers) {
      before += layer.is_heads == heads ? layer.before : 0;
      after += layer.is_heads == heads ? layer.after : 0;
    }
    if (before > 0)
      parts.push_back(
          fmt::format("{} of {} {}", before - after, before, heads ? "heads" : "channels"));
  }
  return join(parts, " and ");
}

}  // namespace tael::compress
