#include <algorithm>

#include "backends/cuda/codegen/kernel_writer.h"
#include "backends/cuda/codegen/source_text.h"
#include "base/arithmetic.h"
#include "base/text.h"
#include "ops/attention.h"

namespace tael::cuda {
namespace {

constexpr int64_t kWidestHead = 256;
constexpr int64_t kWarps = kDefaultThreads / 32;
constexpr int64_t kMostSlots = 16;
constexpr int64_t kPackedSlots = 8;  // The rows' lengths are not known, and a spare block is cheap.

bool supports_attention(const Graph& /*graph*/, const Node& node) {
  return attention_shape(node).head_width <= kWidestHead;
}

Access attention_access(const Graph& /*graph*/, const Node& /*node*/, int input) {
  return input < 3 ? Access::Stored : Access::Partly;
}

int64_t chunk_keys(int64_t head_width) { return head_width <= 64 ? 64 : 32; }

// The size of AttentionKernel::Shared.
int64_t scratch_bytes(int64_t head_width, int64_t warp_queries) {
  const int64_t queries = kWarps * warp_queries;
  return 16 * (ceil_div(head_width, 4) | 1) * (queries + chunk_keys(head_width)) +
         4 * (kDefaultThreads * (queries + 4) + kWarps);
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

std::optional<StepCode> attention_step(KernelWriter& writer, const Node& node) {
  if (writer.whole_model()) return std::nullopt;
  writer.include("attention.cuh");
  const Graph& graph = writer.graph();
  const Target& target = writer.setting().target;
  const AttentionInputs inputs = attention_inputs(node);
  const AttentionShape shape = attention_shape(node);
  const std::span<const Dim> dims = graph.type(inputs.queries).dims;
  const Dim rows = inputs.starts ? graph.type(*inputs.starts).dims[0] - 1 : dims[0];

  // Several queries share each load of a key, once there is work enough for all multiprocessors.
  const int64_t tokens = writer.expected(product(dims.first(dims.size() - 1)));
  const bool many = tokens * shape.heads > 4 * kWarps * target.multiprocessors &&
                    tokens > kWarps * writer.expected(rows) &&
                    scratch_bytes(shape.head_width, 4) <= target.shared_bytes;
  const int64_t warp_queries = many ? 4 : 1;
  const int64_t slots =
      dims.size() == 2
          ? kPackedSlots
          : std::min(ceil_div(writer.expected(dims[1]), kWarps * warp_queries), kMostSlots);

  bool aligned = shape.head_width % 4 == 0;
  const auto operand = [&](ValueId value, int64_t column) {
    const int64_t stride = graph.type(value).dims.back().constant();
    aligned = aligned && stride % 4 == 0 && column % 4 == 0;
    return fmt::format("{{{} + {}, {}}}", writer.dense(value), column, stride);
  };
  const std::string operands = join(std::array{
      operand(inputs.queries, shape.query_column), operand(inputs.keys, shape.key_column),
      operand(inputs.values, shape.value_column), float_text(DType::F32, shape.scale)});
  const std::string arguments = join(std::array{
      writer.extent(rows),
      fmt::format("max(Index(gridDim.x / {} / {}), Index(1))", shape.heads, writer.extent(rows)),
      write_range(writer, inputs, inputs.queries), write_range(writer, inputs, inputs.keys),
      inputs.bias ? writer.reader(*inputs.bias) : writer.lambda("read", "(Index)", "return 0.0F;"),
      writer.dense(node.outputs[0])});
  return StepCode{
      .kernel = fmt::format("attention {}x{}", kWarps * warp_queries, chunk_keys(shape.head_width)),
      .run = fmt::format(
          "AttentionKernel<{}, {}, {}, {}, {}, {}>({}, scratch)\n    .run(whole_grid(), {});",
          shape.heads, shape.head_width, graph.run_length, warp_queries,
          chunk_keys(shape.head_width), aligned, operands, arguments),
      .scratch_bytes = scratch_bytes(shape.head_width, warp_queries),
      .blocks = writer.expected(rows) * shape.heads * slots,
      .resident_blocks = 2};
}

}  // namespace

const Operator kAttentionCode{.name = "Attention",
                              .heavy = true,
                              .is_supported = supports_attention,
                              .access = attention_access,
                              .step = attention_step};

}  // namespace tael::cuda
