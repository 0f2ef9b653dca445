#include "backends/cuda/codegen/tables.h"

#include <algorithm>
#include <bit>

#include "backends/cuda/codegen/kernel_writer.h"
#include "backends/cuda/kernels/protocol.h"
#include "base/arithmetic.h"
#include "base/strings.h"
#include "compiler/uses.h"
#include "ops/gather.h"

namespace tael::cuda {
namespace {

constexpr std::string_view kSlotsAttribute = "device_slots";
constexpr int64_t kShardBytes = 256 << 20;
constexpr int64_t kSlotOverheadBytes = sizeof(gpu::Word) + 1;  // Its state and its credit.

int64_t table_bytes(const Graph& graph, ValueId table) {
  return static_cast<int64_t>(graph.constant(table)->buffer().size());
}

// A constant of numbers whose rows are looked up by computed ids, and that nothing else reads.
bool is_table(const Graph& graph, const Uses& uses, ValueId value) {
  const auto looks_up = [&](int reader) {
    const Node& node = graph.nodes[reader];
    return node.op == kGather.name && node.inputs[0] == value && node.get<int64_t>("axis") == 0 &&
           graph.constant(node.inputs[1]) == nullptr;
  };
  return graph.constant(value) != nullptr && graph.type(value).dtype != DType::String &&
         table_bytes(graph, value) > 0 && !uses.readers(value).empty() &&
         std::ranges::all_of(uses.readers(value), looks_up);
}

bool is_cached(const Graph& /*graph*/, const Node& node) {
  return node.find(kSlotsAttribute) != nullptr;
}

std::optional<StepCode> cached_gather_step(KernelWriter& writer, const Node& node) {
  if (writer.whole_model()) return std::nullopt;
  writer.include("table_cache.cuh");
  const ValueId table = node.inputs[0];
  const TableLayout layout = table_layout(writer.graph(), table);
  const auto [unit, unit_bytes] = layout.row_bytes % 16 == 0  ? std::pair{"uint4", 16}
                                  : layout.row_bytes % 4 == 0 ? std::pair{"unsigned", 4}
                                                              : std::pair{"unsigned char", 1};
  const int64_t units = layout.row_bytes / unit_bytes;
  const auto lanes = std::min<int64_t>(std::bit_ceil<uint64_t>(units), kWarpSize);

  std::vector<std::string> parts;
  for (const auto& [form, type] :
       {std::pair{Weights::Form::TableShards, fmt::format("const {}* const", unit)},
        {Weights::Form::TableSlots, unit},
        {Weights::Form::TableStates, "Word"},
        {Weights::Form::TableCredits, "unsigned char"},
        {Weights::Form::TableCounts, "Word"}})
    parts.push_back(writer.argument({.weights = {form, table}}, type, "table"));

  const std::string ids = writer.reader(node.inputs[1]);
  const std::string row_of = writer.lambda(
      "row", "(Index i)",
      fmt::format("const Index row = resolve_index({0}(i), {1});\nif (row == {1}) {2}\nreturn row;",
                  ids, layout.rows, writer.reject(node, 1, "i")));
  writer.allow_for(table);
  const Dim count = product(writer.graph().type(node.inputs[1]).dims);
  const std::string extent = writer.extent(count);
  return StepCode{
      .kernel = fmt::format("cached_gather, {} of {} rows on the GPU", layout.slots, layout.rows),
      .run = fmt::format("TableCache<{0}, {1}, {2}, {3}, {4}>({5})\n"
                         "    .gather(blocks, {6}, {7}, {8}, reinterpret_cast<{0}*>({9}));",
                         unit, units, lanes, layout.slots, layout.shard_rows, join(parts), extent,
                         layout.rows, row_of, writer.dense(node.outputs[0])),
      .blocks = ceil_div(writer.expected(count) * lanes, kDefaultThreads)};
}

}  // namespace

void budget_tables(Graph& graph, int64_t bytes) {
  const Uses uses(graph);
  std::vector<ValueId> tables;
  for (ValueId value = 0; value < std::ssize(graph.values); ++value) {
    if (is_table(graph, uses, value)) tables.push_back(value);
  }
  std::ranges::stable_sort(tables, {}, [&](ValueId table) { return table_bytes(graph, table); });

  for (int64_t left = std::ssize(tables); const ValueId table : tables) {
    const int64_t share = bytes / left--;
    const int64_t whole = table_bytes(graph, table);
    bytes -= std::min(whole, share);
    if (whole <= share) continue;
    const int64_t slot_bytes = whole / graph.constant(table)->shape()[0] + kSlotOverheadBytes;
    for (const int reader : uses.readers(table))
      graph.nodes[reader].set(kSlotsAttribute, std::max<int64_t>(share / slot_bytes, 1));
  }
}

TableLayout table_layout(const Graph& graph, ValueId table) {
  const auto reads_table = [&](const Node& node) {
    return is_cached(graph, node) && node.inputs[0] == table;
  };
  const int64_t rows = graph.constant(table)->shape()[0];
  const int64_t row_bytes = table_bytes(graph, table) / rows;
  return {rows, row_bytes,
          std::ranges::find_if(graph.nodes, reads_table)->get<int64_t>(kSlotsAttribute),
          ceil_div(kShardBytes, row_bytes)};
}

const Operator kCachedGatherCode{
    .name = "Gather", .is_supported = is_cached, .step = cached_gather_step};

}  // namespace tael::cuda
