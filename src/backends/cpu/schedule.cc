#include "backends/cpu/schedule.h"

#include <algorithm>

#include "backends/cpu/kernels.h"
#include "compiler/passes.h"
#include "ops/movement.h"

namespace tael::cpu {
namespace {

constexpr int64_t kCacheBudget = 192 << 10;
constexpr int64_t kMostTileRows = 1536;
constexpr int64_t kRowMultiple = 48;  // Whole tiles of a product, and whole vectors.

}  // namespace

Schedule::Schedule(Graph graph, Isa isa) : graph_(std::move(graph)) {
  const bool batches_rows = find_row_layout(graph_).has_value();
  fuse(graph_);
  if (batches_rows) layout_ = find_row_layout(graph_).value();

  std::vector<bool> read_in_place(graph_.values.size());
  for (const Node& node : graph_.nodes) {
    const bool gives_output =
        std::ranges::count(graph_.outputs, node.outputs[0], &Output::value) > 0;
    if (node.op == kReshape.name && !gives_output) continue;
    const Kernel& kernel = *steps_.emplace_back(Step{&node, make_kernel(graph_, node, isa)}).kernel;
    packed_bytes_ += kernel.packed_bytes();
    scratch_bytes_ = std::max(scratch_bytes_, kernel.scratch_bytes());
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

int64_t Schedule::tile_rows(Symbols symbols) const {
  if (preferred_rows_ > 1) return preferred_rows_;
  int64_t widest = 1;
  for (const Step& step : steps_) {
    const ValueId value = step.node->outputs[0];
    if (!layout_->strides[value]) continue;
    const TensorType& type = graph_.type(value);
    widest = std::max(widest,
                      byte_size(type.dtype, evaluate(type.dims, symbols)) / symbols[kBatchSymbol]);
  }
  const int64_t rows =
      std::clamp<int64_t>(std::max(kCacheBudget, packed_bytes_ / 16) / widest, 1, kMostTileRows);
  return rows < kRowMultiple ? rows : rows - rows % kRowMultiple;
}

}  // namespace tael::cpu
