#include "backends/cuda/codegen/unit_padding.h"

#include <algorithm>

#include "backends/cuda/kernels/protocol.h"
#include "base/arithmetic.h"
#include "ops/movement.h"

namespace tael::cuda {
namespace {

// A convolution's weights [taps * channels, n], with rows of zeros for more channels.
Tensor with_channels(const Tensor& weights, int64_t taps, int64_t channels) {
  const Tensor padded(weights.dtype(), {taps * channels, weights.shape()[1]});
  const size_t tap_bytes = weights.buffer().size() / taps;
  for (int64_t tap = 0; tap < taps; ++tap) {
    std::copy_n(weights.buffer().data() + tap * tap_bytes, tap_bytes,
                padded.buffer().data() + tap * padded.buffer().size() / taps);
  }
  return padded;
}

}  // namespace

ValueId pad_to_units(Graph& graph, ValueId x, int64_t taps, ValueId& weights) {
  const Tensor unpadded = *graph.constant(weights);
  const int64_t channels = unpadded.shape()[0] / taps;
  const int64_t padded =
      round_up(channels, gpu::kTransferUnit / static_cast<int64_t>(element_size(unpadded.dtype())));
  if (padded == channels) return x;
  weights = graph.add_constant(with_channels(unpadded, taps, padded));
  Dims spare = graph.type(x).dims;
  spare.back() = padded - channels;
  const ValueId zeros = add_expand(graph, graph.add_constant(Tensor(DType::F32, {1})), spare);
  return add_concat(graph, {x, zeros}, static_cast<int>(spare.size()) - 1);
}

}  // namespace tael::cuda
