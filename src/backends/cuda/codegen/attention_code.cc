#include <algorithm>

#include "backends/cuda/codegen/kernel_writer.h"
#include "backends/cuda/codegen/narrowing.h"
#include "backends/cuda/codegen/source_text.h"
#include "base/arithmetic.h"
#include "base/strings.h"
#include "ops/attention.h"

namespace tael::cuda {
namespace {

constexpr int64_t kWidestHead = 256;
constexpr int64_t kMostSlots = 16;
constexpr int64_t kLongPackedRow = 256;  // Their lengths are not known, and a spare block is cheap.

bool supports_attention(const Graph& /*graph*/, const Node& node) {
  const AttentionShape shape = attention_shape(node);
  return shape.head_width <= kWidestHead && shape.group == 1 && !shape.band.is_bounded() &&
         shape.keyless == Keyless::Zeros && !attention_inputs(node).score_bias;
}

Access attention_access(const Graph& /*graph*/, const Node& /*node*/, int input) {
  return input < 3 ? Access::Stored : Access::Partly;
}

int64_t chunk_keys(int64_t head_width) { return head_width <= 64 ? 64 : 32; }

// The size of AttentionKernel::Shared.
int64_t scratch_bytes(int64_t head_width, int64_t warp_queries) {
  const int64_t queries = kDefaultWarps * warp_queries;
  return 16 * (ceil_div(head_width, 4) | 1) * (queries + chunk_keys(head_width)) +
         4 * (kDefaultThreads * (queries + 4) + kDefaultWarps);
}

// A function from a row to its tokens in this operand.
std::string write_range(KernelWriter& writer, const AttentionInputs& inputs, ValueId operand) {
  const TensorType& type = writer.graph().type(operand);
  const std::string body =
      type.rank() == 3 ? fmt::format("return {{row * {0}, {0}}};", writer.extent(type.dims[1]))
                       : fmt::format("return {{Index({0}(row)), Index({0}(row + 1) - {0}(row))}};",
                                     writer.reader(*inputs.starts));
  return writer.lambda("tokens", "(Index row) -> TokenRange", body);
}

struct AttentionKernel {
  std::string name;  // For `inspect`.
  std::string file;
  std::string type;
  int64_t queries = 0;  // In a block's tile.
  int threads = kDefaultThreads;
  int resident_blocks = 2;
  int64_t scratch_bytes = 0;
};

AttentionKernel float32_attention(KernelWriter& writer, const Node& node, const Dim& rows) {
  const Graph& graph = writer.graph();
  const Target& target = writer.setting().target;
  const AttentionShape shape = attention_shape(node);
  const std::span<const Dim> dims = graph.type(node.inputs[0]).dims;

  // Several queries share each load of a key, once there is work enough for all multiprocessors.
  const int64_t tokens = writer.expected(product(dims.first(dims.size() - 1)));
  const bool many = tokens * shape.heads > 4 * kDefaultWarps * target.multiprocessors &&
                    tokens > kDefaultWarps * writer.expected(rows) &&
                    scratch_bytes(shape.head_width, 4) <= target.shared_bytes;
  const int64_t warp_queries = many ? 4 : 1;
  const int64_t chunk = chunk_keys(shape.head_width);
  return {
      .name = fmt::format("attention {}x{}", kDefaultWarps * warp_queries, chunk),
      .file = "attention.cuh",
      .type = fmt::format("AttentionKernel<{}, {}, {}, {}, {}, {}>", shape.heads, shape.head_width,
                          graph.run_length, warp_queries, chunk, heads_start_on(4, graph, node)),
      .queries = kDefaultWarps * warp_queries,
      .scratch_bytes = scratch_bytes(shape.head_width, warp_queries)};
}

AttentionKernel tensor_core_attention(DType dtype, const AttentionShape& shape) {
  constexpr int64_t kThreads = 128;
  constexpr int64_t kQueries = kThreads / 2;
  const int64_t head_bytes = 2 * round_up(shape.head_width, 16) + 16;
  return {.name = fmt::format("attention_by_cores {}x64, {}", kQueries, dtype_name(dtype)),
          .file = "attention_cores.cuh",
          .type = fmt::format("AttentionByCores<{}, {}, {}>", type_text(dtype), shape.heads,
                              shape.head_width),
          .queries = kQueries,
          .threads = kThreads,
          .resident_blocks = shape.head_width <= 64 ? 4 : 2,
          .scratch_bytes = head_bytes * (kQueries + 2 * kThreads) + 16 * kThreads + 16};
}

std::optional<StepCode> attention_step(KernelWriter& writer, const Node& node) {
  if (writer.whole_model()) return std::nullopt;
  const Graph& graph = writer.graph();
  const AttentionInputs inputs = attention_inputs(node);
  const AttentionShape shape = attention_shape(node);
  const TensorType& queries = graph.type(inputs.queries);
  const Dim rows = inputs.starts ? graph.type(*inputs.starts).dims[0] - 1 : queries.dims[0];
  const AttentionKernel kernel = is_half(queries.dtype)
                                     ? tensor_core_attention(queries.dtype, shape)
                                     : float32_attention(writer, node, rows);
  writer.include(kernel.file);

  const int64_t longest = queries.rank() == 2
                              ? std::min(writer.expected(queries.dims[0]), kLongPackedRow)
                              : writer.expected(queries.dims[1]);
  const int64_t slots = std::min(ceil_div(longest, kernel.queries), kMostSlots);
  const auto operand = [&](ValueId value, int64_t column) {
    return fmt::format("{{{} + {}, {}}}", writer.dense(value), column,
                       graph.type(value).dims.back().constant());
  };
  const std::string operands = join(std::array{
      operand(inputs.queries, shape.query_column), operand(inputs.keys, shape.key_column),
      operand(inputs.values, shape.value_column), float_text(DType::F32, shape.scale)});
  const std::string arguments = join(std::array{
      writer.extent(rows), write_range(writer, inputs, inputs.queries),
      write_range(writer, inputs, inputs.keys),
      inputs.bias ? writer.reader(*inputs.bias) : writer.lambda("read", "(Index)", "return 0.0F;"),
      writer.put(node.outputs[0])});
  return StepCode{.kernel = kernel.name,
                  .run = fmt::format("{}({}, scratch)\n    .run(blocks, {});", kernel.type,
                                     operands, arguments),
                  .scratch_bytes = kernel.scratch_bytes,
                  .blocks = writer.expected(rows) * shape.heads * slots,
                  .threads = kernel.threads,
                  .resident_blocks = kernel.resident_blocks};
}

}  // namespace

const Operator kAttentionCode{.name = "Attention",
                              .heavy = true,
                              .puts = true,
                              .is_supported = supports_attention,
                              .access = attention_access,
                              .step = attention_step};

}  // namespace tael::cuda
