#include "backends/cpu/schedule.h"

#include <algorithm>

#include "backends/cpu/gather_sum.h"
#include "backends/cpu/kernels.h"
#include "backends/cpu/strided_views.h"
#include "backends/cpu/weighted_sum.h"
#include "backends/cpu/window_reader.h"
#include "base/arithmetic.h"
#include "compiler/passes.h"
#include "compiler/settled_values.h"
#include "engine/tuning.h"
#include "ops/movement.h"

namespace tael::cpu {
namespace {

constexpr int64_t kCacheBudget = 192 << 10;
constexpr int64_t kMostTileRows = 1536;
constexpr int64_t kRowMultiple = 48;  // Whole tiles of a product, and whole vectors.
// Weights of this size come from beyond the core's own cache, anew for each tile. A product hides
// that only behind so many lines, and a late convolution has few for each row.
constexpr int64_t kLeastStreamedBytes = 512 << 10;
constexpr int64_t kLinesForStreamed = 48;
constexpr int64_t kTilesForAThread = 16;

constexpr char kTileQuestion[] = "size of a tile, in percent";
constexpr int64_t kTilePercents[] = {100, 25, 50, 200, 400};

}  // namespace

Schedule::Schedule(Graph graph, Isa isa)
    : graph_(std::move(graph)), tile_percent_(tuned_number(graph_, kTileQuestion, kTilePercents)) {
  layout_ = find_row_layout(graph_);
  tokens_ = pack_tokens(graph_);
  fuse(graph_);
  read_windows_in_place(graph_);
  std::vector<int> changing{kBatchSymbol};
  if (tokens_) changing.push_back(tokens_->index);
  const std::vector<bool> settled = find_settled_values(graph_, changing);
  fuse_weighted_sums(graph_);
  fused_gathers_ = fuse_gather_sums(graph_);
  read_views_in_place(graph_);
  // With a row layout, no settled value can be in an output's memory.
  const auto is_settled = [&](const Node& node) { return layout_ && settled[node.outputs[0]]; };
  settled_nodes_ = static_cast<int>(
      std::ranges::stable_partition(graph_.nodes, is_settled).begin() - graph_.nodes.begin());
  if (layout_) layout_->strides.resize(graph_.values.size());

  std::vector<bool> read_in_place(graph_.values.size());
  for (const Node& node : graph_.nodes) {
    const bool gives_output =
        std::ranges::count(graph_.outputs, node.outputs[0], &Output::value) > 0;
    if ((node.op == kReshape.name && !gives_output) || node.op == kAlias) {
      read_in_place[node.inputs[0]] = true;
      continue;
    }
    const auto gather = fused_gathers_.find(node.outputs[0]);
    steps_.push_back({&node, make_kernel(graph_, node, isa),
                      gather == fused_gathers_.end() ? &node : &gather->second, is_settled(node)});
    const Kernel& kernel = *steps_.back().kernel;
    packed_bytes_ += kernel.packed_bytes();

    preferred_rows_ = std::max(preferred_rows_, kernel.preferred_rows());
    for (int input = 0; input < std::ssize(node.inputs); ++input) {
      if (kernel.reads_input(input)) read_in_place[node.inputs[input]] = true;
    }
  }
  weight_bytes_ = packed_bytes_;
  for (ValueId id = 0; id < std::ssize(graph_.values); ++id) {
    if (read_in_place[id] && graph_.constant(id) != nullptr)
      weight_bytes_ += graph_.constant(id)->buffer().size();
  }
}

StepInfo Schedule::describe(const Step& step) const {
  const Node& node = *step.node;
  return {node.name, node.layers, graph_.type(node.outputs[0]), step.kernel->name(),
          step.kernel->is_tuned()};
}

void Schedule::symbols_for(Symbols call, int64_t rows, std::span<int64_t> symbols) const {
  std::ranges::copy(call, symbols.begin());
  symbols[kBatchSymbol] = rows;
  if (tokens_) symbols[tokens_->index] = tokens_->most.evaluate(symbols);
}

MemoryPlan Schedule::memory_plan(Symbols symbols) const {
  return plan_memory(graph_, symbols, 64, settled_nodes_);
}

int64_t Schedule::scratch_bytes(Symbols symbols) const {
  int64_t most = 0;
  for (const Step& step : steps_) most = std::max(most, step.kernel->shaped_scratch_bytes(symbols));
  return most;
}

int64_t Schedule::tile_rows(Symbols symbols) const {
  int64_t widest = 1;
  int64_t rows_for_streamed = 0;
  for (const Step& step : steps_) {
    const TensorType& type = graph_.type(step.node->outputs[0]);
    const auto grows = [&](const Dim& dim) {
      return dim.mentions(kBatchSymbol) || (tokens_ && dim.mentions(tokens_->index));
    };
    if (std::ranges::none_of(type.dims, grows)) continue;
    const Shape shape = evaluate(type.dims, symbols);
    widest = std::max(widest, byte_size(type.dtype, shape));
    if (step.kernel->packed_bytes() >= kLeastStreamedBytes && shape.elements() > 0) {
      const int64_t lines = shape.elements() / shape[shape.rank() - 1];
      rows_for_streamed = std::max(rows_for_streamed, ceil_div(kLinesForStreamed, lines));
    }
  }
  if (tokens_) widest = ceil_div(widest, 4);  // Much of a padded row is padding.
  const int64_t for_weights =
      std::clamp(rows_for_streamed * widest, packed_bytes_ / 16, packed_bytes_ / 4);
  const int64_t budget = std::max(kCacheBudget, for_weights) * tile_percent_ / 100;
  const int64_t rows = std::clamp<int64_t>(budget / widest, 1, kMostTileRows);
  const int64_t multiple = preferred_rows_ > 1 ? preferred_rows_ : kRowMultiple;
  return rows < multiple ? std::max(rows, preferred_rows_) : rows - rows % multiple;
}

int64_t Schedule::shared_tile_rows(int64_t share) const {
  const int64_t least = preferred_rows_ > 1 ? preferred_rows_ : 2 * kRowMultiple;
  return share < 2 * least ? round_up(share, 16)
                           : round_up(ceil_div(share, kTilesForAThread), least);
}

std::vector<Question> Schedule::questions(Symbols call) const {
  std::vector<Question> all;
  std::vector<int64_t> symbols(graph_.symbols.size());
  int64_t rows = call[kBatchSymbol];
  if (layout_ && rows > 1) {
    symbols_for(call, 1, symbols);
    const int64_t tile = tile_rows(symbols);
    if (4 * rows > tile)
      all.push_back(number_question(kTileQuestion, tile_percent_, kTilePercents));
    rows = std::min(rows, tile);
  }
  symbols_for(call, rows, symbols);
  for (const Step& step : steps_) {
    const Dims& dims = graph_.type(step.node->outputs[0]).dims;
    if (dims.empty()) continue;
    const int64_t lines = product(std::span(dims).first(dims.size() - 1)).evaluate(symbols);
    for (Question& question : step.kernel->questions(lines)) all.push_back(std::move(question));
  }
  return all;
}

}  // namespace tael::cpu
