#include <algorithm>
#include <bit>

#include "backends/cuda/codegen/kernel_writer.h"
#include "backends/cuda/codegen/narrowing.h"
#include "backends/cuda/codegen/source_text.h"
#include "base/arithmetic.h"
#include "base/strings.h"
#include "ops/attention.h"
#include "ops/half_operands.h"
#include "ops/strides.h"

namespace tael::cuda {
namespace {

constexpr int64_t kWidestHead = 256;
constexpr int64_t kMostSlots = 64;
constexpr int64_t kSpanKeys = 512;  // As in kernels/attention_weights.cuh.
constexpr int kLeastRoomForLongSpans = 128 << 10;

bool supports_attention(const Graph& /*graph*/, const Node& node) {
  return attention_shape(node).head_width <= kWidestHead;
}

Access attention_access(const Graph& /*graph*/, const Node& /*node*/, int input) {
  return input < 3 ? Access::Stored : Access::Partly;
}

// The AttentionForm of kernels/attention_keys.cuh. The next two write its Tokens and its Biases.
std::string form_text(const Node& node) {
  const AttentionShape shape = attention_shape(node);
  return fmt::format("AttentionForm{{{}, {}, {}, {}, {}, Keyless({}), {}}}", shape.heads,
                     shape.head_width, shape.group, shape.band.before, shape.band.after,
                     static_cast<int>(shape.keyless),
                     attention_inputs(node).score_bias.has_value());
}

std::string write_tokens(KernelWriter& writer, const Node& node, ValueId operand) {
  const AttentionInputs inputs = attention_inputs(node);
  const TensorType& type = writer.graph().type(operand);
  const bool is_packed = type.rank() == 2;
  const std::string length =
      writer.extent(is_packed ? padded_keys(writer.graph(), node) : type.dims[1]);
  const std::string range = writer.lambda(
      "tokens", "(Index row) -> TokenRange",
      is_packed ? fmt::format("return {{Index({0}(row)), Index({0}(row + 1) - {0}(row))}};",
                              writer.reader(*inputs.starts))
                : fmt::format("return {{row * {0}, {0}}};", length));
  const std::string position =
      writer.lambda("position", "(Index row, Index token) -> int",
                    fmt::format("return {}(token) - row * {};",
                                is_packed ? writer.reader(*inputs.positions) : "", length));
  return fmt::format("Tokens{{{}, {}}}", range, position);
}

std::string write_biases(KernelWriter& writer, const AttentionInputs& inputs) {
  const auto by_token = [&](std::optional<ValueId> bias, std::string_view otherwise) {
    return bias ? writer.reader(*bias)
                : writer.lambda("read", "(Index)", fmt::format("return {};", otherwise));
  };
  const std::string key = by_token(inputs.bias, "0.0F");
  const std::string outside = by_token(inputs.outside_bias, "-math::infinity<float>()");
  std::string element = "0.0F";
  if (inputs.score_bias) {
    const Dims strides = broadcast_strides(writer.graph().type(*inputs.score_bias).dims, 4);
    std::vector<std::string> terms;
    for (const char* axis : {"row", "head", "query", "key"})
      terms.push_back(fmt::format("{} * {}", axis, writer.extent(strides[terms.size()])));
    element = fmt::format("{}({})", writer.reader(*inputs.score_bias), join(terms, " + "));
  }
  const std::string score = writer.lambda("bias", "(Index row, Index head, Index query, Index key)",
                                          fmt::format("return {};", element));
  return fmt::format("Biases{{{}, {}, {}}}", key, outside, score);
}

// What a call is expected to be like.
struct AttentionLoad {
  int64_t rows = 0;
  int64_t queries = 0;  // Of all rows.
  int64_t longest = 0;  // The most queries in one.
  int64_t keys = 0;     // And the most keys.

  int64_t blocks(const AttentionShape& shape, int64_t tile_queries) const {
    return rows * shape.heads * std::min(ceil_div(longest, tile_queries), kMostSlots);
  }
};

struct AttentionKernel {
  std::string name;  // For `inspect`.
  std::string file;
  std::string type;
  int64_t blocks = 0;
  int threads = kDefaultThreads;
  int resident_blocks = 2;
  int64_t scratch_bytes = 0;
  bool must_spread = true;
  int neighbour_threads = 0;
};

// The size of a KeyList, rounded up.
int64_t list_bytes(int64_t span, int64_t threads) {
  return 12 * (span + threads) + threads / 8 + 16;
}

AttentionKernel float32_attention(const KernelWriter& writer, const Node& node,
                                  const AttentionLoad& load) {
  const Graph& graph = writer.graph();
  const Target& target = writer.setting().target;
  const AttentionShape shape = attention_shape(node);
  const int64_t chunk = shape.head_width <= 64 ? 64 : 32;
  // A longer span spares a long row its two further passes.
  const bool is_long = writer.expected(padded_keys(graph, node)) > kDefaultThreads &&
                       target.shared_bytes > kLeastRoomForLongSpans;
  const int64_t span = is_long ? 2 * kDefaultThreads : kDefaultThreads;
  const auto scratch_bytes = [&](int64_t queries) {
    return 16 * (ceil_div(shape.head_width, 4) | 1) * (queries + chunk) + 4 * queries * span +
           list_bytes(span, kDefaultThreads);
  };

  // Several queries share each load of a key, once there is work enough for all multiprocessors.
  const bool many = load.queries * shape.heads > 4 * kDefaultWarps * target.multiprocessors &&
                    load.queries > kDefaultWarps * load.rows &&
                    scratch_bytes(4 * kDefaultWarps) <= target.shared_bytes;
  const int64_t warp_queries = many ? 4 : 1;
  return {.name = fmt::format("attention {}x{}", kDefaultWarps * warp_queries, chunk),
          .file = "attention.cuh",
          .type = fmt::format("AttentionKernel<{}, {}, {}, {}, {}, {}>", form_text(node),
                              graph.run_length, warp_queries, span, chunk,
                              heads_start_on(4, graph, node)),
          .blocks = load.blocks(shape, kDefaultWarps * warp_queries),
          .scratch_bytes = scratch_bytes(kDefaultWarps * warp_queries)};
}

// Empty unless the tiles are few enough for each to have a multiprocessor of its own.
std::optional<AttentionKernel> attention_by_teams(const KernelWriter& writer, const Node& node,
                                                  const AttentionLoad& load) {
  constexpr int64_t kQueries = 16;
  constexpr int64_t kBlockKeys = 64;
  constexpr int64_t kMostRoundBlocks = 4;
  const Target& target = writer.setting().target;
  const AttentionShape shape = attention_shape(node);
  const int64_t tiles = shape.heads * std::min(load.rows * ceil_div(load.longest, kQueries),
                                               ceil_div(load.queries, kQueries) + load.rows - 1);
  const int64_t steps = ceil_div(shape.head_width, 16);
  const int64_t blocks = std::min(ceil_div(load.keys, kBlockKeys), kMostRoundBlocks);
  const int64_t groups = 4 * blocks;
  const int threads =
      kWarpSize * static_cast<int>(std::bit_ceil<uint64_t>(std::max(steps, groups)));
  const int64_t bytes = (32 * steps + 16) * (kQueries + 2 * blocks * kBlockKeys) +
                        24 * kWarpSize * groups + 4 * kQueries * ((groups | 4) + blocks + 2) +
                        list_bytes(kSpanKeys, threads);
  if (tiles > target.multiprocessors || bytes > target.shared_bytes) return std::nullopt;
  const DType dtype = writer.graph().type(node.inputs[0]).dtype;
  return AttentionKernel{.name = fmt::format("attention_by_teams {}x{}, {}", kQueries,
                                             blocks * kBlockKeys, dtype_name(dtype)),
                         .file = "attention_teams.cuh",
                         .type = fmt::format("AttentionByTeams<{}, {}, {}, {}>", type_text(dtype),
                                             form_text(node), blocks, bytes),
                         .blocks = tiles,
                         .threads = threads,
                         .resident_blocks = threads > kDefaultThreads ? 1 : 2,
                         .scratch_bytes = bytes,
                         .must_spread = false,
                         // It has much to prepare, and so must start beside the product before it.
                         .neighbour_threads = threads > kDefaultThreads ? kDefaultThreads : 0};
}

AttentionKernel tensor_core_attention(const KernelWriter& writer, const Node& node,
                                      const AttentionLoad& load) {
  constexpr int64_t kQueries = 64;
  const bool adds_groups = node.find(kHalfOperandsAttribute) != nullptr;
  if (const auto by_teams = adds_groups ? attention_by_teams(writer, node, load) : std::nullopt)
    return *by_teams;

  const Target& target = writer.setting().target;
  const AttentionShape shape = attention_shape(node);
  const DType dtype = writer.graph().type(node.inputs[0]).dtype;
  const bool by_warpgroups = target.architecture == 90 && shape.head_width <= 64;
  const int64_t head_bytes = by_warpgroups ? 128 : 2 * round_up(shape.head_width, 16) + 16;
  // Where tiles are too few to fill the GPU, each has twice the threads.
  const bool is_spread = by_warpgroups && load.blocks(shape, kQueries) <= target.multiprocessors;
  const int threads = is_spread ? 256 : 128;
  const int64_t buffers = is_spread ? 8 : target.architecture >= 80 ? 2 : 1;
  return {
      .name = fmt::format("attention_by_cores {}x64, {}", kQueries, dtype_name(dtype)),
      .file = "attention_cores.cuh",
      .type = fmt::format("AttentionByCores<{}, {}, {}, {}>", type_text(dtype), form_text(node),
                          by_warpgroups ? "ProductsByWarpgroup" : "ProductsByWarps", adds_groups),
      .blocks = load.blocks(shape, kQueries),
      .threads = threads,
      .resident_blocks = is_spread                ? 1
                         : shape.head_width <= 64 ? 4
                                                  : 2,
      .scratch_bytes = head_bytes * (kQueries + 128 * buffers) + list_bytes(kSpanKeys, threads)};
}

std::optional<StepCode> attention_step(KernelWriter& writer, const Node& node) {
  if (writer.whole_model()) return std::nullopt;
  const Graph& graph = writer.graph();
  const AttentionInputs inputs = attention_inputs(node);
  const AttentionShape shape = attention_shape(node);
  const TensorType& queries = graph.type(inputs.queries);
  const Dim rows = inputs.starts ? graph.type(*inputs.starts).dims[0] - 1 : queries.dims[0];
  AttentionLoad load{writer.expected(rows),
                     writer.expected(product(std::span(queries.dims).first(queries.rank() - 1)))};
  load.longest =
      std::min(load.queries,
               writer.expected(queries.rank() == 2 ? padded_keys(graph, node) : queries.dims[1]));
  const Dims& keys = graph.type(inputs.keys).dims;
  load.keys =
      std::min(writer.expected(padded_keys(graph, node)), writer.expected(keys[keys.size() - 2]));
  const AttentionKernel kernel = is_half(queries.dtype) ? tensor_core_attention(writer, node, load)
                                                        : float32_attention(writer, node, load);
  writer.include(kernel.file);

  const auto operand = [&](ValueId value, int64_t column) {
    return fmt::format("{{{} + {}, {}}}", writer.dense(value), column,
                       graph.type(value).dims.back().constant());
  };
  const std::string operands = join(std::array{
      operand(inputs.queries, shape.query_column), operand(inputs.keys, shape.key_column),
      operand(inputs.values, shape.value_column), float_text(DType::F32, shape.scale)});
  const std::string arguments = join(std::array{
      writer.extent(rows), writer.extent(shape.first_query),
      write_tokens(writer, node, inputs.queries), write_tokens(writer, node, inputs.keys),
      write_biases(writer, inputs), writer.put(node.outputs[0])});
  std::vector<ValueId> mask;
  for (const std::optional<ValueId>& input : {inputs.starts, inputs.positions, inputs.bias}) {
    if (input) mask.push_back(*input);
  }
  return StepCode{
      .kernel = kernel.name,
      .run = fmt::format(
          "{}{}({}, scratch)\n    .run(blocks, {}, await_inputs);",
          writer.setting().schedule.may_read_early(node, mask) ? "" : "await_inputs();\n",
          kernel.type, operands, arguments),
      .scratch_bytes = kernel.scratch_bytes,
      .awaits_inputs = true,
      .must_spread = kernel.must_spread,
      .blocks = kernel.blocks,
      .threads = kernel.threads,
      .resident_blocks = kernel.resident_blocks,
      .neighbour_threads = kernel.neighbour_threads};
}

}  // namespace

const Operator kAttentionCode{.name = "Attention",
                              .heavy = true,
                              .puts = true,
                              .is_supported = supports_attention,
                              .access = attention_access,
                              .step = attention_step};

}  // namespace tael::cuda
