#include "engine/profile.h"

#include <algorithm>

#include "ops/attention.h"
#include "ops/epilogue.h"

namespace tael {
namespace {

bool is_one_of(const Node& node, std::initializer_list<std::string_view> ops) {
  return std::ranges::count(ops, node.op) > 0;
}

// These read only as much of their first input as they write.
bool selects(const Node& node) { return is_one_of(node, {"Gather", "GatherSum", "Pick", "Slice"}); }

bool only_moves(const Node& node) {
  return selects(node) ||
         is_one_of(node, {"Concat", "Expand", "Reshape", "Transpose", "Unfold", "UnpackTokens"});
}

bool has_half_weights(const Graph& graph, const Node& node) {
  return node.op == "Linear" && graph.type(node.inputs[1]).dtype != DType::F32;
}

Arithmetic arithmetic_of_product(const Graph& graph, const Node& node) {
  if (node.op == "IntegerLinear") return Arithmetic::Int8;
  const auto is_half = [&](const Node& each) { return has_half_weights(graph, each); };
  // A product of computed values may use the tensor cores if the layers around it do.
  const bool may_be_half =
      is_linear(node) ? is_half(node)
                      : node.op != "Depthwise" && std::ranges::any_of(graph.nodes, is_half);
  return may_be_half ? Arithmetic::Half : Arithmetic::Float32;
}

// The multiply-adds for each element of the first output, or 0 for a node that is no product.
int64_t depth_of(const Graph& graph, const Node& node, Symbols symbols) {
  const auto dims = [&](size_t input) -> const Dims& {
    return graph.type(node.inputs[input]).dims;
  };
  if (is_linear(node)) return product_rows(graph, node).dims.back().evaluate(symbols);
  if (node.op == "MatMul") return dims(0).back().evaluate(symbols);
  if (node.op == "Depthwise") return dims(1).front().evaluate(symbols);
  if (node.op == "Recurrent") return dims(1).back().evaluate(symbols);
  if (node.op != kAttention.name) return 0;

  // Each key takes part twice. Packed keys are counted as if all rows were equally long.
  const Dims& keys = graph.type(attention_inputs(node).keys).dims;
  const int64_t seen = keys.size() == 3 ? keys[1].evaluate(symbols)
                                        : keys[0].evaluate(symbols) / symbols[kBatchSymbol];
  const Band band = attention_shape(node).band;
  const int64_t in_band = band.before == 0 || band.after == 0 ? (seen + 1) / 2 : seen;
  return 2 * std::min(in_band, band.before + band.after + 1);
}

}  // namespace

Work& Work::operator+=(const Work& other) {
  for (const Arithmetic kind : kArithmetics) operations[kind] += other.operations[kind];
  value_bytes += other.value_bytes;
  weight_bytes += other.weight_bytes;
  bus_bytes += other.bus_bytes;
  return *this;
}

double Work::all_operations() const {
  double total = 0;
  for (const Arithmetic kind : kArithmetics) total += operations[kind];
  return total;
}

Work work_of(const Graph& graph, const Node& node, Symbols symbols) {
  const auto elements = [&](ValueId id) {
    return static_cast<double>(evaluate(graph.type(id).dims, symbols).elements());
  };
  const auto bytes = [&](ValueId id) {
    return elements(id) * static_cast<double>(element_size(graph.type(id).dtype));
  };

  Work work;
  for (const ValueId id : node.outputs) work.value_bytes += bytes(id);
  double most_elements = elements(node.outputs[0]);
  for (auto input = node.inputs.begin(); input != node.inputs.end(); ++input) {
    if (std::find(node.inputs.begin(), input, *input) != input) continue;
    const bool is_table = selects(node) && input == node.inputs.begin();
    (graph.constant(*input) != nullptr ? work.weight_bytes : work.value_bytes) +=
        is_table ? std::min(bytes(*input), bytes(node.outputs[0])) : bytes(*input);
    if (graph.constant(*input) == nullptr)
      most_elements = std::max(most_elements, elements(*input));
  }

  if (const int64_t depth = depth_of(graph, node, symbols); depth > 0) {
    work.operations[arithmetic_of_product(graph, node)] =
        2 * static_cast<double>(depth) * elements(node.outputs[0]);
  } else if (!only_moves(node)) {
    work.operations[Arithmetic::Float32] = most_elements;
  }
  return work;
}

Peaks Program::measure_peaks() const {
  fail(ErrorCode::Unsupported, "only Tael's own CPU and GPU backends can time their steps");
}

void Profile::add(const void* key, FunctionRef<StepInfo()> describe, double seconds,
                  const Work& work) {
  const auto [found, is_new] = entries_.try_emplace(key, Entry{steps_.size()});
  if (is_new) steps_.push_back({describe()});
  Entry& entry = found->second;
  StepTimes& times = steps_[entry.index];
  if (entry.last_call != call_) times.seconds.push_back(0);
  entry.last_call = call_;
  times.seconds.back() += seconds;
  times.work += work;
  ++times.runs;
}

}  // namespace tael
