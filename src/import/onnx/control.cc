// Operators with a graph of their own. Each is inlined, so the graph that runs has no control flow.

#include <algorithm>

#include "import/onnx/bags.h"
#include "import/onnx/operators.h"
#include "import/onnx/parallel_scan.h"
#include "import/onnx/sequences.h"

namespace tael::onnx {
namespace {

constexpr int64_t kMostTurns = 1024;

void check_turn(int64_t turn) {
  refuse_if(turn >= kMostTurns, fmt::format("a loop of over {} turns", kMostTurns));
}

// An input of any kind, tensor or not, from `first` on.
Operands inputs_from(const Layer& layer, size_t first) {
  Operands inputs;
  for (size_t index = first; index < layer.node().inputs.size(); ++index)
    inputs.push_back(layer.any_input(index));
  return inputs;
}

Operands choose_branch(const Layer& layer) {
  refuse_if(!layer.input(0).constant(), "control flow that depends on the data or its size");
  return layer.inline_graph(layer.number_at(0) != 0 ? "then_branch" : "else_branch", {});
}

Operand stack_turns(const Operands& turns, int64_t axis) {
  refuse_if(turns.empty(), "a loop of no turns");
  return stack(turns, axis);
}

// The body takes the turn, the condition and what is carried. It gives the condition, what is
// carried, and then what is collected from every turn.
Operands unroll_loop(const Layer& layer) {
  const GraphDef& body = layer.subgraph("body");
  const size_t count = layer.node().inputs.size();
  check_model(count >= 2 && body.inputs.size() == count && body.outputs.size() + 1 >= count,
              "its body does not fit its inputs");
  if (std::optional<Operands> bags = as_embedding_bags(layer)) return *bags;

  Builder& builder = layer.builder();
  const auto known = [](Operand value) {
    const std::optional<Tensor> number = cast(value, DType::I64).constant();
    refuse_if(!number || number->shape().elements() != 1,
              "a loop that depends on the data or its size");
    return number->values<int64_t>()[0];
  };
  const int64_t turns = layer.optional_input(0) ? known(layer.input(0)) : kMostTurns + 1;
  const bool can_stop = layer.optional_input(1).has_value();
  Operands state = inputs_from(layer, 2);
  state.insert(state.begin(), can_stop ? layer.input(1) : builder.scalar(1, DType::Bool));

  std::vector<Operands> collected(body.outputs.size() - state.size());
  for (int64_t turn = 0; turn < turns && (!can_stop || known(state[0]) != 0); ++turn) {
    check_turn(turn);
    Operands inputs = state;
    inputs.insert(inputs.begin(), builder.scalar(static_cast<double>(turn), DType::I64));
    const Operands results = layer.inline_graph("body", inputs);
    std::copy_n(results.begin(), state.size(), state.begin());
    for (size_t at = 0; at < collected.size(); ++at)
      collected[at].push_back(results[state.size() + at]);
  }
  state.erase(state.begin());
  for (const Operands& parts : collected) state.push_back(stack_turns(parts, 0));
  return state;
}

// The body takes what is carried and one step of each scanned input. It gives what is carried, and
// then one step of each scanned output.
Operands unroll_scan(const Layer& layer) {
  refuse_if(layer.opset() < 9, "the batched Scan of opset 8");
  const Operands inputs = layer.inputs();
  const int64_t scanned = layer.integer("num_scan_inputs");
  const int64_t carried = std::ssize(inputs) - scanned;
  const int64_t outputs = std::ssize(layer.subgraph("body").outputs);
  check_model(scanned > 0 && carried >= 0 && outputs >= carried,
              "its body does not fit its inputs");
  const auto setting = [&](std::string_view name, size_t index) {
    const std::vector<int64_t> values = layer.integers(name);
    return index < values.size() ? values[index] : 0;
  };

  const auto directed = [&](Operand x, std::string_view name, size_t index) {
    return setting(name, index) != 0 ? slice(x, -1, x.dim(-1) - 1, x.dim(-1), -1) : x;
  };

  Operands state(inputs.begin(), inputs.begin() + carried);
  Operands lines;
  for (int64_t at = 0; at < scanned; ++at) {
    const Operand line = move_axis(inputs[carried + at], setting("scan_input_axes", at), -1);
    lines.push_back(directed(line, "scan_input_directions", at));
    unify(layer.graph(), line.dim(-1), lines[0].dim(-1));
  }
  if (const std::optional<Operands> results = scan_in_parallel(layer, state, lines)) {
    for (size_t at = 0; at < results->size(); ++at) {
      state.push_back(move_axis(directed((*results)[at], "scan_output_directions", at), -1,
                                setting("scan_output_axes", at)));
    }
    return state;
  }

  refuse_if(!lines[0].dim(-1).is_constant(), "a recurrence along a dynamic axis");
  const int64_t turns = lines[0].dim(-1).constant();
  check_turn(turns - 1);
  std::vector<Operands> collected(outputs - carried);
  for (int64_t turn = 0; turn < turns; ++turn) {
    Operands arguments = state;
    for (int64_t at = 0; at < scanned; ++at) {
      const int64_t step = setting("scan_input_directions", at) != 0 ? turns - 1 - turn : turn;
      arguments.push_back(take(inputs[carried + at], setting("scan_input_axes", at), step));
    }
    const Operands results = layer.inline_graph("body", arguments);
    std::copy_n(results.begin(), carried, state.begin());
    for (size_t at = 0; at < collected.size(); ++at) collected[at].push_back(results[carried + at]);
  }
  for (size_t at = 0; at < collected.size(); ++at) {
    if (setting("scan_output_directions", at) != 0) std::ranges::reverse(collected[at]);
    state.push_back(stack_turns(collected[at], setting("scan_output_axes", at)));
  }
  return state;
}

Operands map_sequences(const Layer& layer) {
  const Operands inputs = inputs_from(layer, 0);
  const size_t length = items_of(layer.any_input(0)).size();
  std::vector<Operands> collected(layer.subgraph("body").outputs.size());
  for (size_t turn = 0; turn < length; ++turn) {
    Operands arguments = inputs;
    for (Operand& argument : arguments) {
      if (!argument.stands_for<Sequence>()) continue;
      const Operands items = items_of(argument);
      check_model(items.size() == length, "its sequences differ in length");
      argument = items[turn];
    }
    const Operands results = layer.inline_graph("body", arguments);
    for (size_t at = 0; at < collected.size(); ++at) collected[at].push_back(results[at]);
  }
  Operands results;
  for (const Operands& items : collected) results.push_back(sequence_of(layer.builder(), items));
  return results;
}

}  // namespace

std::span<const Operator> control_operators() {
  static const Operator kOperators[] = {
      {"If", choose_branch, "then_branch else_branch", "The condition is known at load"},
      {"Loop", unroll_loop, "body",
       "PyTorch's `EmbeddingBag`; any other is unrolled, for 1 to 1,024 turns known at load"},
      {"Scan", unroll_scan,
       "body directions num_scan_inputs scan_input_axes scan_input_directions scan_output_axes "
       "scan_output_directions",
       "From opset 9. One that changes its state is unrolled, along a fixed axis of 1 to 1,024"},
      {"SequenceMap", map_sequences, "body"},
  };
  return kOperators;
}

}  // namespace tael::onnx
