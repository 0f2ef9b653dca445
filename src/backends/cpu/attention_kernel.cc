#include <algorithm>
#include <utility>

#include "backends/cpu/kernels.h"
#include "backends/cpu/packed_matrix.h"
#include "backends/cpu/simd_lines.h"
#include "ops/attention.h"

namespace tael::cpu {
namespace {

constexpr int64_t kQueryBlock = 48;

// One thread's memory for one head, with its unmasked keys side by side.
struct HeadScratch {
  HeadScratch(std::byte* memory, int64_t most_keys, int64_t head_width)
      : key_stride(round_up(most_keys, kPanelStep)),
        value_stride(round_up(head_width, kPanelStep)) {
    const auto take = [&](int64_t floats) {
      const int64_t offset = std::exchange(bytes, bytes + floats * sizeof(float));
      return memory == nullptr ? nullptr : reinterpret_cast<float*>(memory + offset);
    };
    keys = take(head_width * key_stride);
    values = take(key_stride * value_stride);
    biases = take(key_stride);
    weights = take(kQueryBlock * key_stride);
    results = take(kQueryBlock * value_stride);
  }

  int64_t key_stride;
  int64_t value_stride;
  int64_t bytes = 0;
  float* keys;  // Transposed.
  float* values;
  float* biases;
  float* weights;
  float* results;
};

class AttentionKernel final : public Kernel {
 public:
  AttentionKernel(const Graph& graph, const Node& node, Isa isa)
      : shape_(attention_shape(node)),
        masked_(attention_inputs(node).bias),
        multiply_panel_(panel_multiplier(isa)),
        lines_(line_ops(isa)),
        isa_(isa) {
    const auto starts = attention_inputs(node).starts;
    const auto live = std::ranges::find_if(
        graph.nodes, [&](const Node& other) { return other.outputs[0] == starts; });
    most_keys_ = graph.type(starts ? live->inputs[0] : node.inputs[1]).dims[1];
  }

  void run(const KernelCall& call) const override {
    const int64_t rows = attention_rows(call);
    const int64_t most_keys = most_keys_.evaluate(call.symbols);
    const int64_t cost =
        call.outputs[0].shape.elements() / std::max<int64_t>(rows * shape_.heads, 1) * most_keys;
    share_work(call, rows * shape_.heads, cost, shaped_scratch_bytes(call.symbols),
               [&](int64_t first, int64_t last, std::byte* scratch) {
                 for (int64_t task = first; task < last; ++task)
                   attend(call, task / shape_.heads, task % shape_.heads * shape_.head_width,
                          scratch);
               });
  }

  std::string name() const override { return fmt::format("attention, {}", isa_name(isa_)); }

  int64_t shaped_scratch_bytes(Symbols symbols) const override {
    return HeadScratch(nullptr, most_keys_.evaluate(symbols), shape_.head_width).bytes;
  }

 private:
  struct Matrix {
    const float* data;
    int64_t stride;
  };

  static Matrix operand(const KernelCall& call, int input, int64_t token, int64_t column) {
    const TensorView& view = call.inputs[input];
    const int64_t stride = view.shape[view.shape.rank() - 1];
    return {static_cast<const float*>(view.data) + token * stride + column, stride};
  }

  // Returns how many keys are not masked.
  int64_t gather_keys(const KernelCall& call, const TokenRange& tokens, int64_t column,
                      const HeadScratch& scratch) const {
    const Matrix keys = operand(call, 1, tokens.first, shape_.key_column + column);
    const Matrix values = operand(call, 2, tokens.first, shape_.value_column + column);
    const float* biases = masked_ ? operand(call, 3, tokens.first, 0).data : nullptr;
    const int64_t width = shape_.head_width;
    std::fill_n(scratch.keys, width * scratch.key_stride, 0.0F);  // Stale denormals would be slow.
    std::fill_n(scratch.biases, scratch.key_stride, 0.0F);
    int64_t count = 0;
    for (int64_t token = 0; token < tokens.count; ++token) {
      if (masked_ && biases[token] <= kMaskedBias) continue;
      scratch.biases[count] = masked_ ? biases[token] : 0.0F;
      for (int64_t part = 0; part < width; ++part)
        scratch.keys[part * scratch.key_stride + count] = keys.data[token * keys.stride + part];
      float* value = scratch.values + count++ * scratch.value_stride;
      std::fill(std::copy_n(values.data + token * values.stride, width, value),
                value + scratch.value_stride, 0.0F);
    }
    return count;
  }

  // sums [rows, width] = x [rows, depth] * w [depth, width], where w and sums have one padded
  // stride.
  void multiply(const KernelCall& call, const Matrix& x, const Matrix& w, float* sums, int64_t rows,
                int64_t depth, int64_t width) const {
    for (int64_t column = 0; column < width; column += kPanelWidth) {
      multiply_panel_({rows, std::min(kPanelWidth, round_up(width - column, kPanelStep)), depth,
                       call.run_length, x.data, x.stride, w.data + column, w.stride, sums + column,
                       w.stride});
    }
  }

  void attend(const KernelCall& call, int64_t row, int64_t column, std::byte* memory) const {
    const TokenRange tokens = tokens_of_row(call, 1, row);
    const HeadScratch scratch(memory, tokens.count, shape_.head_width);
    const int64_t keys = gather_keys(call, tokens, column, scratch);
    const TokenRange queries = tokens_of_row(call, 0, row);
    for (int64_t first = queries.first; first < queries.first + queries.count;
         first += kQueryBlock) {
      const int64_t count = std::min(kQueryBlock, queries.first + queries.count - first);
      multiply(call, operand(call, 0, first, shape_.query_column + column),
               {scratch.keys, scratch.key_stride}, scratch.weights, count, shape_.head_width, keys);
      for (int64_t query = 0; query < count; ++query) {
        lines_.attention_weights(scratch.weights + query * scratch.key_stride, keys,
                                 static_cast<float>(shape_.scale), scratch.biases);
      }
      multiply(call, {scratch.weights, scratch.key_stride}, {scratch.values, scratch.value_stride},
               scratch.results, count, keys, shape_.head_width);
      copy_rows(scratch.results, scratch.value_stride,
                static_cast<float*>(call.outputs[0].data) + first * shape_.width() + column,
                shape_.width(), count, shape_.head_width);
    }
  }

  AttentionShape shape_;
  bool masked_;
  Dim most_keys_;
  MultiplyPanel multiply_panel_;
  const LineOps& lines_;
  Isa isa_;
};

}  // namespace

std::unique_ptr<Kernel> make_attention_kernel(const Graph& graph, const Node& node, Isa isa) {
  return std::make_unique<AttentionKernel>(graph, node, isa);
}

}  // namespace tael::cpu
