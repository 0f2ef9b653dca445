#include "compiler/tick_split.h"

#include <algorithm>
#include <utility>

#include "base/strings.h"
#include "compiler/passes.h"
#include "compiler/simplify.h"
#include "compiler/time_split.h"
#include "ops/recurrent.h"

namespace tael {
namespace {

constexpr int64_t kLongestWindow = 1 << 20;
// Stands for a length that the model leaves open, in order to follow time through its layers.
constexpr int64_t kTracedSteps = 7;
constexpr int64_t kOtherTracedSteps = 11;

template <class Port>
Port take_port(std::vector<Port>& ports, const std::string& name, std::string_view kind) {
  const auto found = std::ranges::find(ports, name, &Port::name);
  if (found == ports.end())
    fail(ErrorCode::InvalidArgument, "the model has no {} '{}' for a state", kind, name);
  Port port = *found;
  ports.erase(found);
  return port;
}

// Puts the states last among the inputs and the outputs, and checks that the ticks are the rest.
void order_ports(Graph& graph, const std::vector<State>& states) {
  for (const State& state : states) {
    graph.inputs.push_back(take_port(graph.inputs, state.input, "input"));
    graph.outputs.push_back(take_port(graph.outputs, state.output, "output"));
  }
  if (graph.inputs.size() != states.size() + 1) {
    std::vector<std::string> names(graph.inputs.size());
    std::ranges::transform(graph.inputs, names.begin(), &Input::name);
    fail(ErrorCode::InvalidArgument,
         "a stream feeds one input, and the model has {}: [{}]. To carry the others, name the "
         "output that each takes its next value from",
         names.size(), join(names));
  }
  if (graph.outputs.size() <= states.size())
    fail(ErrorCode::InvalidArgument, "a stream needs an output that is not a state");
  const TensorType& type = graph.type(graph.inputs[0].value);
  if (type.dtype != DType::F32 || type.rank() == 0) {
    fail(ErrorCode::Unsupported, "ticks are arrays of float32, and the input '{}' is {}",
         graph.inputs[0].name, graph.describe(type));
  }
}

// The graph for one sequence of so many steps, with every shape constant.
Graph with_fixed_shapes(const Graph& source, int time_axis, int64_t steps) {
  std::vector<int64_t> symbols(source.symbols.size(), 1);
  const Dim& length = source.type(source.inputs[0].value).dims[time_axis];
  if (!length.is_constant()) symbols[length.terms()[0].factors[0].symbol] = steps;
  for (const Requirement& requirement : source.requirements) {
    if (requirement.non_negative.evaluate(symbols) < 0)
      fail(ErrorCode::InvalidArgument, "with {} ticks: {}", steps, requirement.message);
  }
  const auto fixed = [&](Dims dims) {
    for (Dim& dim : dims) dim = dim.evaluate(symbols);
    return dims;
  };

  Graph graph{.run_length = source.run_length};
  std::vector<ValueId> ids(source.values.size());
  for (ValueId id = 0; id < std::ssize(ids); ++id)
    if (const Tensor* constant = source.constant(id)) ids[id] = graph.add_constant(*constant);
  for (const Input& input : source.inputs) {
    const TensorType& type = source.type(input.value);
    ids[input.value] = graph.add_input(input.name, {type.dtype, fixed(type.dims)});
  }
  for (const Node& node : source.nodes) {
    Node copy = node;
    for (ValueId& input : copy.inputs) input = ids[input];
    for (Attribute& attribute : copy.attributes)
      if (Dims* dims = std::get_if<Dims>(&attribute.value)) *dims = fixed(*dims);
    const std::vector<ValueId> outputs = add_node(graph, std::move(copy));
    for (size_t i = 0; i < outputs.size(); ++i) ids[node.outputs[i]] = outputs[i];
  }
  graph.outputs = source.outputs;
  for (Output& output : graph.outputs) output.value = ids[output.value];
  fold_constants(graph);
  return graph;
}

int find_time_axis(const Graph& graph) {
  const Dims& dims = graph.type(graph.inputs[0].value).dims;
  std::optional<int> as_long_as_a_layer;  // For layers that cannot be split, such as backward ones.
  for (int axis = 0; axis < std::ssize(dims); ++axis) {
    if (dims[axis] == 1) continue;
    try {
      const Graph traced = with_fixed_shapes(graph, axis, kTracedSteps);
      if (split_time(traced, axis, false).recurrent_layers > 0) return axis;
      const auto steps_along = [&](const Node& node) {
        return node.op == kRecurrent.name &&
               traced.type(recurrent_inputs(node).projected).dims[1] ==
                   traced.type(traced.inputs[0].value).dims[axis];
      };
      if ((!as_long_as_a_layer || axis == 1) && std::ranges::any_of(traced.nodes, steps_along))
        as_long_as_a_layer = axis;
    } catch (const Error&) {
      continue;  // The model takes no such length here.
    }
  }
  return as_long_as_a_layer.value_or(std::min<int>(1, std::ssize(dims) - 1));
}

// A carried tick is traced at one length, and must not have that length built into it.
void require_any_length(const Graph& model, int time_axis, const Graph& traced) {
  const Graph other =
      split_time(with_fixed_shapes(model, time_axis, kOtherTracedSteps), time_axis, true).graph;
  bool is_same = other.values.size() == traced.values.size();
  for (ValueId id = 0; is_same && id < std::ssize(traced.values); ++id) {
    const Tensor* ours = traced.constant(id);
    const Tensor* theirs = other.constant(id);
    is_same = (ours == nullptr) == (theirs == nullptr);
    if (is_same && ours != nullptr && ours->dtype() != DType::String)
      is_same = ours->buffer().text() == theirs->buffer().text();
  }
  if (is_same) return;
  fail(ErrorCode::Unsupported,
       "the model computes with the number of ticks, which a state does not carry; use a sliding "
       "window");
}

int64_t choose_steps(const Dim& length, const TickOptions& options, bool has_states) {
  if (options.carried) {
    if (options.window != 0)
      fail(ErrorCode::InvalidArgument, "a stream that carries its state has no window");
    return length.is_constant() ? length.constant() : has_states ? 1 : kTracedSteps;
  }
  if (options.window < 0 || options.window > kLongestWindow)
    fail(ErrorCode::InvalidArgument, "a window has from 1 to {} ticks", kLongestWindow);
  if (!length.is_constant() && options.window == 0)
    fail(ErrorCode::InvalidArgument, "the model takes any number of ticks, so give the window's");
  if (length.is_constant() && options.window != 0 && length != options.window) {
    fail(ErrorCode::InvalidArgument, "the model fixes its window at {} ticks, not {}",
         length.constant(), options.window);
  }
  return length.is_constant() ? length.constant() : options.window;
}

// Cuts the graph where values that do not depend on its first input meet those that do.
void cut_at_tick(const Graph& graph, TickSplit& split) {
  Graph& early = split.early = graph;
  Graph& late = split.late = graph;
  early.inputs.erase(early.inputs.begin());
  early.outputs.clear();
  early.nodes.clear();
  late.inputs.resize(1);
  late.nodes.clear();

  std::vector<bool> is_late(graph.values.size());
  is_late[graph.inputs[0].value] = true;
  const auto hand_over = [&](ValueId id) {
    if (is_late[id] || graph.constant(id) || std::ranges::count(late.inputs, id, &Input::value))
      return;
    early.outputs.push_back({fmt::format("early {}", id), id});
    late.inputs.push_back({early.outputs.back().name, id});
  };
  for (const Node& node : graph.nodes) {
    const bool waits = std::ranges::any_of(node.inputs, [&](ValueId id) { return is_late[id]; });
    (waits ? late : early).nodes.push_back(node);
    if (!waits) continue;
    std::ranges::for_each(node.inputs, hand_over);
    for (const ValueId output : node.outputs) is_late[output] = true;
  }
  for (const Output& output : graph.outputs) hand_over(output.value);
}

}  // namespace

TickSplit split_for_ticks(const Graph& model, const TickOptions& options) {
  Graph graph = model;
  const std::vector<State>& states = options.states.empty() ? model.states : options.states;
  if (!options.carried && !states.empty())
    fail(ErrorCode::InvalidArgument, "a sliding window starts afresh, and so takes no states");
  order_ports(graph, states);

  const TensorType type = graph.type(graph.inputs[0].value);
  TickSplit split{.time_axis = options.time_axis ? *options.time_axis : find_time_axis(graph)};
  if (split.time_axis < 0 || split.time_axis >= type.rank()) {
    fail(ErrorCode::InvalidArgument, "the input is {}, which has no axis {}", graph.describe(type),
         split.time_axis);
  }
  const bool one_call_a_tick = !states.empty();
  const int64_t steps = choose_steps(type.dims[split.time_axis], options, one_call_a_tick);
  if (steps < 1) fail(ErrorCode::Unsupported, "the input {} holds no tick", graph.describe(type));
  const Graph open = std::exchange(graph, with_fixed_shapes(graph, split.time_axis, steps));
  split.window = options.carried ? 1 : steps;

  if (one_call_a_tick && steps > 1) {
    // Its input is one tick as it stands, such as [batch, features], unless a layer steps along it.
    if (split_time(graph, split.time_axis, false).recurrent_layers > 0) {
      fail(ErrorCode::Unsupported,
           "the model takes its state and {} ticks at once; export it for 1 tick, or any number",
           steps);
    }
  } else {
    TimeSplit by_time = split_time(graph, split.time_axis, options.carried);
    if (options.carried && !one_call_a_tick && !type.dims[split.time_axis].is_constant())
      require_any_length(open, split.time_axis, by_time.graph);
    graph = std::move(by_time.graph);
    split.first_states = std::move(by_time.first_states);
  }
  const size_t first_state = graph.outputs.size() - states.size();
  for (size_t i = 0; i < states.size(); ++i) {
    const TensorType& taken = graph.type(graph.inputs[i + 1].value);
    const TensorType& given = graph.type(graph.outputs[first_state + i].value);
    if (taken != given || taken.dtype == DType::String) {
      fail(ErrorCode::InvalidArgument, "the state '{}' is {}, and cannot come from '{}', {}",
           states[i].input, graph.describe(taken), states[i].output, graph.describe(given));
    }
    split.first_states.emplace_back(taken.dtype, evaluate(taken.dims, {}));
  }
  if (options.carried && split.first_states.empty()) {
    fail(ErrorCode::Unsupported,
         "the model has no recurrent layer and so no state to carry; use a sliding window");
  }
  fold_constants(graph);
  remove_dead_code(graph);
  cut_at_tick(graph, split);
  return split;
}

}  // namespace tael
