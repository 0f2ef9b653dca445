#include "compiler/time_split.h"

#include <algorithm>

#include "compiler/recurrent_step.h"
#include "ops/movement.h"
#include "ops/window.h"

namespace tael {
namespace {

class TimeSplitter {
 public:
  TimeSplitter(const Graph& source, int time_axis, bool carried)
      : source_(source),
        carried_(carried),
        steps_(source.type(source.inputs[0].value).dims[time_axis].constant()),
        has_older_(!carried && steps_ > 1),
        wholes_(source.values.size()),
        series_(source.values.size()) {
    graph_.run_length = source.run_length;
    const Input& ticks = source.inputs[0];
    Series& series = series_[ticks.value].emplace(Series{time_axis});
    const TensorType& type = source.type(ticks.value);
    series.newest = graph_.add_input(ticks.name, {type.dtype, resized(type.dims, time_axis, 1)});
    if (has_older_) {
      series.older =
          graph_.add_input("older ticks", {type.dtype, resized(type.dims, time_axis, steps_ - 1)});
    }
    for (const Input& state : std::span(source.inputs).subspan(1))
      wholes_[state.value] = graph_.add_input(state.name, source.type(state.value));
  }

  TimeSplit split() && {
    for (const Node& node : source_.nodes) {
      if (!split_recurrent(node) && !take_from_series(node) && !split_by_position(node))
        keep_whole(node);
    }
    for (Output output : source_.outputs) {
      const std::optional<Series>& series = series_[output.value];
      output.value = series && carried_ ? series->newest : whole(output.value);
      graph_.outputs.push_back(output);
    }
    for (const ValueId state : next_states_) graph_.outputs.push_back({"next state", state});
    return {std::move(graph_), std::move(first_states_), recurrent_layers_};
  }

 private:
  // A value of the source that has a position for each tick, as two of the new graph.
  struct Series {
    int axis = 0;
    ValueId older = 0;
    ValueId newest = 0;
  };

  static Dims resized(Dims dims, int axis, int64_t extent) {
    dims[axis] = extent;
    return dims;
  }

  [[noreturn]] static void refuse(const Node& node, std::string_view reason) {
    fail(ErrorCode::Unsupported,
         "the layer '{}' ({}) {}, so the model has no state to carry; use a sliding window",
         node.name, node.layers.empty() ? node.op : node.layers[0], reason);
  }

  ValueId whole(ValueId id) {
    if (wholes_[id]) return *wholes_[id];
    if (const Tensor* constant = source_.constant(id)) {
      wholes_[id] = graph_.add_constant(*constant);
    } else {
      const Series& series = *series_[id];
      wholes_[id] = has_older_ ? add_concat(graph_, {series.older, series.newest}, series.axis)
                               : series.newest;
    }
    return *wholes_[id];
  }

  void keep_whole(const Node& node) {
    Node copy = node;
    for (ValueId& input : copy.inputs) {
      if (carried_ && steps_ > 1 && series_[input]) refuse(node, "reads older ticks");
      input = whole(input);
    }
    const std::vector<ValueId> outputs = add_node(graph_, std::move(copy));
    for (size_t i = 0; i < outputs.size(); ++i) wholes_[node.outputs[i]] = outputs[i];
  }

  // A slice of the newest position alone, or of older ones alone.
  bool take_from_series(const Node& node) {
    if (node.op != kSlice.name || node.get<int64_t>("step") != 1) return false;
    const std::optional<Series>& series = series_[node.inputs[0]];
    if (!series || series->axis != node.get<int64_t>("axis")) return false;
    const int64_t start = node.get<Dims>("range")[0].constant();
    const int64_t count = node.get<Dims>("range")[1].constant();
    if (start == steps_ - 1 && count == 1)
      wholes_[node.outputs[0]] = series->newest;
    else if (has_older_ && start + count < steps_)
      wholes_[node.outputs[0]] = add_slice(graph_, series->older, series->axis, start, count);
    return wholes_[node.outputs[0]].has_value();
  }

  // The axis of the node's output that this axis of an input becomes.
  std::optional<int> carried_axis(const Node& node, int input, int axis) const {
    const Dims& from = source_.type(node.inputs[input]).dims;
    if (from[axis] != steps_) return std::nullopt;
    if (node.op != kReshape.name) {
      const auto carry_axis = find_op(node.op).carry_axis;
      return carry_axis ? carry_axis(source_, node, input, axis, 0) : std::nullopt;
    }
    const Dims& to = node.get<Dims>("dims");
    for (int found = 0; found < std::ssize(to); ++found) {
      if (to[found] == steps_ &&
          product(std::span(to).first(found)) == product(std::span(from).first(axis)))
        return found;
    }
    return std::nullopt;
  }

  // The output's time axis, if the node computes each position alone.
  std::optional<int> output_time_axis(const Node& node) const {
    const bool fixes_shape = std::ranges::any_of(node.attributes, [](const Attribute& attribute) {
      return std::holds_alternative<Dims>(attribute.value);
    });
    if (steps_ == 1 || node.outputs.size() != 1) return std::nullopt;
    if (fixes_shape && node.op != kReshape.name && node.op != kSlice.name && !has_window(node))
      return std::nullopt;
    std::optional<int> agreed;
    for (int input = 0; input < std::ssize(node.inputs); ++input) {
      const std::optional<Series>& series = series_[node.inputs[input]];
      if (!series) continue;
      const std::optional<int> axis = carried_axis(node, input, series->axis);
      if (!axis || (agreed && agreed != axis)) return std::nullopt;
      agreed = axis;
    }
    return agreed;
  }

  bool split_by_position(const Node& node) {
    const std::optional<int> axis = output_time_axis(node);
    if (!axis) return false;
    Series result{*axis};
    if (has_older_) result.older = add_part(node, *axis, &Series::older, 0, steps_ - 1);
    result.newest = add_part(node, *axis, &Series::newest, steps_ - 1, 1);
    series_[node.outputs[0]] = result;
    return true;
  }

  ValueId add_part(const Node& node, int axis, ValueId Series::* part, int64_t start,
                   int64_t count) {
    Node copy = node;
    if (node.op == kReshape.name) copy.set("dims", resized(node.get<Dims>("dims"), axis, count));
    if (has_window(node)) {
      Window window = window_of(node);
      if (axis >= 1 && axis <= std::ssize(window.axes)) window.axes[axis - 1].count = count;
      set_window(copy, window);
    }
    for (int input = 0; input < std::ssize(node.inputs); ++input) {
      const ValueId id = node.inputs[input];
      copy.inputs[input] = series_[id] ? (*series_[id]).*part : whole(id);
      // Such as a table of position embeddings.
      for (int own = 0; !series_[id] && own < source_.type(id).rank(); ++own) {
        if (carried_axis(node, input, own) != axis) continue;
        if (carried_) refuse(node, "depends on a tick's place in the window");
        copy.inputs[input] = add_slice(graph_, copy.inputs[input], own, start, count);
      }
    }
    return add_node(graph_, std::move(copy))[0];
  }

  bool split_recurrent(const Node& node) {
    if (node.op != kRecurrent.name || node.get<int64_t>("reverse") != 0) return false;
    const RecurrentInputs given = recurrent_inputs(node);
    const Cell cell = cell_of(node);
    const std::optional<Series>& series = series_[given.projected];
    const bool one_step = steps_ == 1 && source_.type(given.projected).dims[1] == 1;
    if (given.lengths || !(one_step || (series && series->axis == 1))) return false;
    if (series_[given.hidden] || (given.extra && series_[*given.extra])) return false;
    ++recurrent_layers_;

    RecurrentInputs inputs{0, whole(given.weights), whole(given.hidden)};
    if (given.extra) inputs.extra = whole(*given.extra);
    Series result{1};
    const bool needs_state = carried_ && source_.inputs.size() == 1;
    if (needs_state) {
      inputs.hidden = add_state(node, given.hidden);
      if (cell == Cell::Lstm) inputs.extra = add_state(node, *given.extra);
    } else if (has_older_) {
      inputs.projected = series->older;
      const std::vector<ValueId> older = add_recurrent(graph_, inputs, cell, false);
      result.older = older[0];
      inputs.hidden = older[1];
      if (cell == Cell::Lstm) inputs.extra = older[2];
    }
    inputs.projected = one_step ? whole(given.projected) : series->newest;
    const std::vector<ValueId> newest = add_recurrent_step(graph_, inputs, cell);
    result.newest = newest[0];
    series_[node.outputs[0]] = result;
    for (size_t i = 1; i < newest.size(); ++i) {
      wholes_[node.outputs[i]] = newest[i];
      if (needs_state) next_states_.push_back(newest[i]);
    }
    return true;
  }

  ValueId add_state(const Node& node, ValueId first) {
    if (source_.constant(first) == nullptr) refuse(node, "computes its first state from the input");
    first_states_.push_back(*source_.constant(first));
    return graph_.add_input(fmt::format("state {}", first_states_.size()), source_.type(first));
  }

  const Graph& source_;
  const bool carried_;
  const int64_t steps_;
  const bool has_older_;
  Graph graph_;

  // By the source's value ids. A series has a whole only once something has read it so.
  std::vector<std::optional<ValueId>> wholes_;
  std::vector<std::optional<Series>> series_;

  std::vector<Tensor> first_states_;
  std::vector<ValueId> next_states_;
  int recurrent_layers_ = 0;
};

}  // namespace

TimeSplit split_time(const Graph& graph, int time_axis, bool carried) {
  return TimeSplitter(graph, time_axis, carried).split();
}

}  // namespace tael
