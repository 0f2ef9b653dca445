#include "backends/cuda/codegen/mailbox.h"

#include "backends/cuda/kernels/protocol.h"
#include "base/arithmetic.h"

namespace tael::cuda {

std::optional<MailboxLayout> lay_out_mailbox(const Segment& segment) {
  constexpr int64_t kMostPolledBytes = 4 << 10;
  constexpr int64_t kMostKeptBytes = 32 << 10;

  const Graph& graph = segment.graph;
  if (graph.inputs.empty()) return std::nullopt;
  MailboxLayout layout;
  int64_t end = 0;
  const auto add = [&](const Input& input) {
    const TensorType& type = graph.type(input.value);
    layout.offsets.push_back(round_up(end, gpu::kTransferUnit));
    end = layout.offsets.back() + byte_size(type.dtype, evaluate(type.dims, kOneRow));
  };

  const std::span<const Input> inputs = graph.inputs;
  const size_t polled = segment.layout ? inputs.size() : 1;
  for (const Input& input : inputs.first(polled)) add(input);
  if (end > kMostPolledBytes) return std::nullopt;
  layout.polled_words = ceil_div(end, 4) + (polled < inputs.size() ? 1 : 0);

  layout.first_kept_byte = end = round_up(4 * layout.polled_words, gpu::kTransferUnit);
  for (const Input& input : inputs.subspan(polled)) add(input);
  layout.kept_bytes = round_up(end, gpu::kTransferUnit) - layout.first_kept_byte;
  if (layout.kept_bytes > kMostKeptBytes) return std::nullopt;
  return layout;
}

}  // namespace tael::cuda
