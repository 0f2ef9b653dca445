#include <algorithm>
#include <utility>

#include "backends/cpu/kernels.h"
#include "backends/cpu/simd_attention.h"
#include "base/arithmetic.h"
#include "ops/attention.h"

namespace tael::cpu {
namespace {

// Lines of keys that span more than this evict one another from the first-level cache.
constexpr int64_t kMostSpannedFloats = 6 << 10;

// One thread's memory for one row.
struct AttentionScratch {
  AttentionScratch(std::byte* memory, int64_t most_keys, int64_t head_width) {
    const auto take = [&]<class T>(T*& part, int64_t count) {
      const int64_t offset = std::exchange(bytes, bytes + round_up(count * sizeof(T), 64));
      part = memory == nullptr ? nullptr : reinterpret_cast<T*>(memory + offset);
    };
    take(block, (most_keys + 2 * head_width) * kMostBlockQueries);
    take(keys, most_keys * head_width);
    take(values, most_keys * head_width);
    take(tokens, most_keys);
    take(positions, most_keys);
    take(biases, most_keys);
    take(outside_biases, most_keys);
  }

  int64_t bytes = 0;
  float* block = nullptr;
  float* keys = nullptr;
  float* values = nullptr;
  int32_t* tokens = nullptr;  // Which of the row's tokens each listed key is.
  int32_t* positions = nullptr;
  float* biases = nullptr;
  float* outside_biases = nullptr;
};

// Some heads of one row. It goes over them twice if it has to: for the queries that have visible
// keys, and then for the keyless ones.
class RowAttention {
 public:
  RowAttention(const AttentionShape& shape, const AttentionSlots& slots,
               const AttentionLoops& loops, const KernelCall& raw, const AttentionCall& call,
               int64_t row, std::byte* memory)
      : shape_(shape),
        slots_(slots),
        loops_(loops),
        raw_(raw),
        call_(call),
        row_(row),
        keys_(call.tokens(slots.keys, row)),
        queries_(call.tokens(slots.queries, row)),
        first_query_(shape.first_query.evaluate(raw.symbols)),
        scratch_(memory, keys_.count, shape.head_width) {}

  void attend(int64_t first_head, int64_t end_head) {
    for (const bool keyless : {false, true}) {
      list_keys(keyless);
      for (int64_t head = first_head; head < end_head; ++head) {
        if (head == first_head || head % shape_.group == 0) find_lines(head / shape_.group);
        attend_head(head, keyless);
      }
      if (!has_keyless_ || shape_.keyless == Keyless::Zeros || keys_.count == 0) return;
    }
  }

 private:
  void list_keys(bool all) {
    list_ = {.positions = scratch_.positions,
             .biases = scratch_.biases,
             .outside_biases = all ? scratch_.outside_biases : nullptr};
    for (int64_t token = 0; token < keys_.count; ++token) {
      const float bias = call_.bias(keys_.first + token);
      if (all)
        scratch_.outside_biases[token] = call_.outside_bias(keys_.first + token);
      else if (bias <= kMaskedBias)
        continue;
      scratch_.tokens[list_.count] = static_cast<int32_t>(token);
      scratch_.positions[list_.count] = static_cast<int32_t>(keys_.position(token));
      scratch_.biases[list_.count++] = bias;
    }
  }

  // Reads the head's keys and values where they lie, unless they have holes or are too far apart.
  void find_lines(int64_t key_head) {
    if (list_.count == 0) return;
    const int64_t width = shape_.head_width;
    const int32_t* tokens = scratch_.tokens;
    const auto lines = [&](int slot, int64_t column, float* copy) -> AttentionCall::Lines {
      const auto all = call_.operand(slot, keys_.first, column + key_head * width);
      const bool together = tokens[list_.count - 1] - tokens[0] == list_.count - 1;
      if (together && (all.stride * list_.count <= kMostSpannedFloats ||
                       (slot == slots_.keys && queries_.count <= loops_.block_queries)))
        return {all[tokens[0]], all.stride};
      for (int64_t key = 0; key < list_.count; ++key)
        std::copy_n(all[tokens[key]], width, copy + key * width);
      return {copy, width};
    };
    list_.keys = lines(slots_.keys, shape_.key_column, scratch_.keys);
    list_.values = lines(slots_.values, shape_.value_column, scratch_.values);
  }

  // The listed keys in the band of a query. Each query's lie no earlier than the last one's.
  struct Window {
    int64_t first = 0;
    int64_t end = 0;
  };

  // Moves the window to this position, and returns whether a key in it is not masked.
  bool sees_a_key(Window& window, int64_t position, bool lists_masked) const {
    const auto is_behind = [&] {
      return list_.positions[window.first] < position - shape_.band.before ||
             (lists_masked && list_.biases[window.first] <= kMaskedBias);
    };
    while (window.first < list_.count && is_behind()) ++window.first;
    while (window.end < list_.count && list_.positions[window.end] <= position + shape_.band.after)
      ++window.end;
    return window.first < window.end;
  }

  void attend_head(int64_t head, bool keyless) {
    const int64_t column = head * shape_.head_width;
    const auto queries =
        call_.operand(slots_.queries, queries_.first, shape_.query_column + column);
    const auto score_bias = call_.score_bias(row_, head);
    float* results = static_cast<float*>(raw_.outputs[0].data) + column;
    // Without a band, all the queries are alike.
    const bool alike = !shape_.band.is_bounded() && (keyless || list_.count > 0);
    Window window;
    for (int64_t first = 0; first < queries_.count; first += loops_.block_queries) {
      block_.count = std::min(loops_.block_queries, queries_.count - first);
      block_.queries = {queries[first], queries.stride};
      block_.results = results + (queries_.first + first) * shape_.width();
      block_.first_key = 0;
      block_.end_key = list_.count;
      block_.wanted = ~0U;
      for (int64_t lane = 0; (!alike || slots_.score_bias) && lane < loops_.block_queries; ++lane) {
        const int64_t position = queries_.position(first + std::min(lane, block_.count - 1));
        block_.positions[lane] = static_cast<int32_t>(first_query_ + position);
        if (slots_.score_bias) block_.score_biases[lane] = score_bias[position];
      }
      if (!alike) choose_queries(window, keyless);
      if (block_.wanted != 0) loops_.attend(shape_, raw_.run_length, list_, block_, scratch_.block);
    }
  }

  // Leaves the block with the queries of this pass, and their keys.
  void choose_queries(Window& window, bool keyless) {
    block_.wanted = 0;
    for (int64_t lane = 0; lane < block_.count; ++lane) {
      const bool sees = sees_a_key(window, block_.positions[lane], keyless);
      if (sees != keyless) block_.wanted |= 1U << lane;
      if (keyless) continue;
      if (lane == 0) block_.first_key = window.first;
      block_.end_key = window.end;
      if (sees) continue;
      has_keyless_ = true;
      std::fill_n(block_.results + lane * shape_.width(), shape_.head_width, 0.0F);
    }
  }

  const AttentionShape& shape_;
  const AttentionSlots& slots_;
  const AttentionLoops& loops_;
  const KernelCall& raw_;
  const AttentionCall& call_;
  int64_t row_;
  TokenRange keys_;
  TokenRange queries_;
  int64_t first_query_;
  AttentionScratch scratch_;
  KeyList list_;
  QueryBlock block_;
  bool has_keyless_ = false;
};

class AttentionKernel final : public Kernel {
 public:
  AttentionKernel(const Graph& graph, const Node& node, Isa isa)
      : shape_(attention_shape(node)),
        slots_(attention_slots(node)),
        padded_keys_(padded_keys(graph, node)),
        loops_(attention_loops(isa)),
        isa_(isa) {}

  void run(const KernelCall& raw) const override {
    const int64_t most_keys = padded_keys_.evaluate(raw.symbols);
    const AttentionCall call(slots_, raw, most_keys);
    const int64_t heads = shape_.heads;
    const int64_t tasks = call.rows() * heads;
    const int64_t cost = raw.outputs[0].shape.elements() / std::max<int64_t>(tasks, 1) * most_keys;
    share_work(raw, tasks, cost, shaped_scratch_bytes(raw.symbols),
               [&](int64_t first, int64_t end, std::byte* scratch) {
                 for (int64_t row = first / heads; row * heads < end; ++row) {
                   RowAttention(shape_, slots_, loops_, raw, call, row, scratch)
                       .attend(std::max<int64_t>(first - row * heads, 0),
                               std::min(end - row * heads, heads));
                 }
               });
  }

  std::string name() const override {
    const std::string_view kind = !shape_.band.is_bounded() ? ""
                                  : shape_.band.before == Band::kUnbounded && shape_.band.after == 0
                                      ? "causal "
                                      : "banded ";
    return fmt::format("{}attention{}, {}", kind, slots_.score_bias ? " with a score bias" : "",
                       isa_name(isa_));
  }

  int64_t shaped_scratch_bytes(Symbols symbols) const override {
    return AttentionScratch(nullptr, padded_keys_.evaluate(symbols), shape_.head_width).bytes;
  }

 private:
  AttentionShape shape_;
  AttentionSlots slots_;
  Dim padded_keys_;
  const AttentionLoops& loops_;
  Isa isa_;
};

}  // namespace

std::unique_ptr<Kernel> make_attention_kernel(const Graph& graph, const Node& node, Isa isa) {
  return std::make_unique<AttentionKernel>(graph, node, isa);
}

}  // namespace tael::cpu
