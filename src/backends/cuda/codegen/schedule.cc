#include "backends/cuda/codegen/schedule.h"

#include <algorithm>
#include <unordered_set>

#include "backends/cuda/codegen/narrowing.h"
#include "backends/cuda/codegen/operators.h"
#include "backends/cuda/codegen/window_code.h"
#include "backends/cuda/kernels/protocol.h"
#include "compiler/memory_plan.h"
#include "ops/epilogue.h"
#include "ops/movement.h"
#include "ops/window.h"

namespace tael::cuda {
namespace {

constexpr int64_t kCheapCost = 8;         // Computing this much again is no worse than a load.
constexpr int64_t kMostInlineCost = 400;  // Beyond this, a step of its own spreads the work better.
constexpr int64_t kMostFollowerCost = 64;
constexpr int64_t kMostIndexCost = 32;  // Beside the load that waits for it.
constexpr int kDeepestInline = 24;
constexpr size_t kMostStepsInAWave = 3;

// All that reads a value.
struct Demand {
  int readers = 0;
  bool repeated = false;
  bool stored = false;
  // A rejected index must be noticed by the block that reports it, before it does, even if the
  // element is never needed.
  bool hides_faults = false;
  bool in_lines = false;
  // It is the table or the indices of a Gather, in a kernel that is one step.
  bool is_looked_up = false;
  bool is_index = false;
};

std::vector<Demand> find_demands(const Graph& graph, Schedule::Form form) {
  const bool whole_model = form == Schedule::Form::WholeModel;
  std::vector<Demand> demands(graph.values.size());
  std::vector<bool> is_in_place(graph.values.size());
  for (const Node& node : graph.nodes) {
    const Operator& known = *find_operator(graph, node);
    is_in_place[node.outputs[0]] = is_copied_in_place(graph, node);
    for (int input = 0; input < std::ssize(node.inputs); ++input) {
      Access access = known.access != nullptr ? known.access(graph, node, input) : Access::Once;
      if (access == Access::Rows)
        access = is_in_place[node.inputs[input]] ? Access::Once : Access::Stored;
      if (whole_model && access == Access::Stored)
        access = has_window(node) ? Access::Partly : Access::Once;
      // Inside a join, costly elements would fall to only some of a block's warps.
      if (whole_model && node.op == kConcat.name) access = Access::Repeatedly;
      if (whole_model && access == Access::InLines) access = Access::Once;
      Demand& demand = demands[node.inputs[input]];
      ++demand.readers;
      demand.repeated |=
          access != Access::Once && access != Access::Sparsely && access != Access::InLines;
      demand.in_lines |= access == Access::InLines;
      if (!whole_model && node.op == kGatherCode.name)
        (input == 0 ? demand.is_looked_up : demand.is_index) = true;
      demand.stored |= access == Access::Stored;
      demand.hides_faults |= access == Access::Partly || access == Access::Sparsely ||
                             (whole_model && is_linear(node));
    }
  }
  for (const Output& output : graph.outputs) {
    ++demands[output.value].readers;
    demands[output.value].hides_faults = true;
  }
  return demands;
}

// What reading one element of a value takes.
struct Expression {
  int64_t cost = 0;
  int depth = 0;
  bool rejects = false;
  // It finds some faults only in the elements that are read. A Gather checks all of its indices.
  bool rejects_lazily = false;
  bool is_dense = true;  // It is a load from the same position of some memory.
};

bool puts_result(const Operator& known) { return known.puts || known.element != nullptr; }

bool should_inline(const Expression& expression, const Demand& demand) {
  if (expression.is_dense) return true;
  if (demand.stored || expression.depth > kDeepestInline) return false;
  const bool is_checked = demand.is_looked_up && demand.readers == 1 && !expression.rejects_lazily;
  if (expression.rejects && ((demand.hides_faults && !is_checked) || demand.in_lines)) return false;
  const bool read_once = demand.readers == 1 && !demand.repeated;
  const bool is_index = demand.readers == 1 && demand.is_index;
  return expression.cost <= (read_once ? kMostInlineCost : is_index ? kMostIndexCost : kCheapCost);
}

}  // namespace

Schedule::Schedule(const Segment& segment, Form form)
    : segment_(segment),
      form_(form),
      inlined_(segment.graph.values.size()),
      followers_(segment.graph.values.size()),
      only_followed_(segment.graph.values.size()),
      costs_(segment.graph.values.size()) {
  const std::vector<Demand> demands = find_demands(graph(), form);
  std::vector<Expression> expressions(graph().values.size());
  std::vector<size_t> made_by(graph().values.size());  // How many steps it takes to store each.
  for (const Node& node : graph().nodes) {
    const Operator& known = *find_operator(graph(), node);
    Expression expression{
        .cost = known.element_cost != nullptr ? known.element_cost(graph(), node) : 0,
        .rejects = cuda::may_reject(graph(), node),
        .is_dense = node.op == kReshape.name};
    expression.rejects_lazily = expression.rejects && node.op != kGatherCode.name;
    may_reject_ |= expression.rejects;
    for (const ValueId input : node.inputs) {
      const Expression& part = expressions[input];
      expression.cost += part.cost;
      expression.depth = std::max(expression.depth, part.depth + 1);
      expression.rejects |= part.rejects;
      expression.rejects_lazily |= part.rejects_lazily;
      expression.is_dense &= part.is_dense;
    }

    const ValueId output = node.outputs[0];
    costs_[output] = expression.cost;
    const bool may_inline = known.element != nullptr && should_inline(expression, demands[output]);
    std::optional<ValueId> leader;
    if (form == Form::StepByStep && node.op == kMap.name && !expression.rejects &&
        (is_narrowing(graph(), node) || !may_inline) && expression.cost <= kMostFollowerCost)
      leader = find_leader(node, made_by);
    if (leader) {
      followers_[*leader] = &node;
      only_followed_[*leader] = *leader == node.inputs[0] && demands[*leader].readers == 1;
      made_by[output] = made_by[*leader];
    } else if (may_inline) {
      inlined_[output] = &node;
      expressions[output] = expression;
    } else {
      steps_.push_back(&node);
      for (const ValueId stored : node.outputs) made_by[stored] = steps_.size();
    }
  }
  group_into_waves();
  if (!waves_.empty()) answered_ = find_answered();
}

// The last stored value that the Map reads, if the step that puts it can compute the Map as well:
// it has no follower yet, and each element of the Map needs only the same element of it.
std::optional<ValueId> Schedule::find_leader(const Node& map,
                                             const std::vector<size_t>& made_by) const {
  size_t last = 0;
  walk(map.inputs, [&](ValueId id) { last = std::max(last, made_by[id]); });
  if (last == 0) return std::nullopt;
  const Node& step = *steps_[last - 1];
  const ValueId leader = step.outputs[0];
  const auto elements = [&](ValueId id) { return product(graph().type(id).dims); };
  bool fits = followers_[leader] == nullptr && puts_result(*find_operator(graph(), step)) &&
              elements(leader) == elements(map.outputs[0]);
  std::unordered_set<ValueId> followed{leader};
  walk(map.inputs, [&](ValueId id) {
    const Node* node = inlined_[id];
    if (node == nullptr) {
      fits &= id == leader || made_by[id] < last;
    } else if (std::ranges::any_of(node->inputs,
                                   [&](ValueId in) { return followed.contains(in); })) {
      fits &= node->op == kMap.name || node->op == kReshape.name;
      followed.insert(id);
    }
  });
  return fits ? std::optional(leader) : std::nullopt;
}

std::vector<ValueId> Schedule::find_answered() const {
  std::vector<ValueId> puts;
  bool rejects = false;
  for (const Node* step : waves_.back()) {
    rejects |= cuda::may_reject(graph(), *step);
    walk(step->inputs, [&](ValueId id) {
      rejects |= inlined_[id] != nullptr && cuda::may_reject(graph(), *inlined_[id]);
    });
    if (puts_result(*find_operator(graph(), *step))) puts.push_back(step->outputs[0]);
  }
  std::vector<ValueId> answered;
  for (const Output& output : graph().outputs) {
    ValueId value = output.value;
    while (inlined_[value] != nullptr && inlined_[value]->op == kReshape.name)
      value = inlined_[value]->inputs[0];
    if (rejects || std::erase(puts, value) == 0) return {};
    answered.push_back(value);
  }
  return answered;
}

void Schedule::group_into_waves() {
  const size_t most_steps = form_ == Form::StepByStep ? kMostStepsInAWave : 1;
  ready_.resize(graph().values.size());
  for (const Node* step : steps_) {
    size_t wave = 0;
    walk(read_by(*step), [&](ValueId id) { wave = std::max(wave, ready_[id]); });
    // Recurrent layers take long and share a kernel only with one another, so they keep together.
    const auto has_room = [&](const std::vector<const Node*>& others) {
      return others.size() < most_steps &&
             (others[0]->op == kRecurrentCode.name) == (step->op == kRecurrentCode.name);
    };
    while (wave < waves_.size() && !has_room(waves_[wave])) ++wave;
    if (wave == waves_.size()) waves_.emplace_back();
    waves_[wave].push_back(step);
    for (const ValueId output : stored_by(*step)) ready_[output] = wave + 1;
  }
}

// No kernel of the third wave starts before the first wave has ended. A value of a later wave may
// not be there yet, and may lie where another did, of which a multiprocessor's own cache could
// still hold lines.
bool Schedule::may_read_early(const Node& step, std::span<const ValueId> values) const {
  size_t latest = 0;
  walk(values, [&](ValueId id) { latest = std::max(latest, ready_[id]); });
  return latest <= 1 && latest + 1 < ready_[step.outputs[0]];
}

std::vector<ValueId> Schedule::stored_by(const Node& step) const {
  std::vector<ValueId> values = step.outputs;
  if (const Node* map = followers_[step.outputs[0]]) values.push_back(map->outputs[0]);
  return values;
}

std::vector<ValueId> Schedule::read_by(const Node& step) const {
  std::vector<ValueId> values = step.inputs;
  if (const Node* map = followers_[step.outputs[0]]) {
    walk(map->inputs, [&](ValueId id) {
      if (inlined_[id] == nullptr && id != step.outputs[0]) values.push_back(id);
    });
  }
  return values;
}

void Schedule::walk(std::span<const ValueId> values, FunctionRef<void(ValueId)> visit) const {
  std::unordered_set<ValueId> seen;
  const auto descend = [&](const auto& self, std::span<const ValueId> ids) -> void {
    for (const ValueId id : ids) {
      if (!seen.insert(id).second) continue;
      if (inlined_[id] != nullptr) self(self, inlined_[id]->inputs);
      visit(id);
    }
  };
  descend(descend, values);
}

size_t Schedule::steps_before(ValueId value) const {
  size_t count = 0;
  walk({&value, 1}, [&](ValueId id) {
    for (size_t step = count; step < steps_.size(); ++step) {
      if (std::ranges::count(steps_[step]->outputs, id) > 0) count = step + 1;
    }
  });
  return count;
}

std::vector<std::string> Schedule::inlined_layers(std::span<const ValueId> values) const {
  std::vector<std::string> layers;
  walk(values, [&](ValueId id) {
    if (const Node* node = inlined_[id])
      layers.insert(layers.end(), node->layers.begin(), node->layers.end());
  });
  return layers;
}

Storage Schedule::place(Symbols symbols, int64_t alignment, bool reuse) const {
  // The planner sees a node for each wave, between one that receives and one that answers.
  Graph outline{.symbols = graph().symbols, .values = graph().values};
  const int words = gpu::transfer_word(std::ssize(graph().symbols), 0);
  const ValueId header = outline.add_value({DType::U64, {words}});
  const ValueId faults = outline.add_value({DType::U32, {Dim::symbol(kBatchSymbol)}});
  const auto add_stored = [&](std::span<const ValueId> values, std::vector<ValueId>& to) {
    walk(values, [&](ValueId id) {
      if (inlined_[id] == nullptr) to.push_back(id);
    });
  };

  Node receive{.outputs = {header, faults}};
  for (const Input& input : graph().inputs) receive.outputs.push_back(input.value);
  outline.nodes.push_back(receive);
  for (const std::vector<const Node*>& wave : waves_) {
    Node& whole = outline.nodes.emplace_back();
    for (const Node* step : wave) {
      add_stored(read_by(*step), whole.inputs);
      std::ranges::copy(stored_by(*step), std::back_inserter(whole.outputs));
    }
  }
  Node answer{.inputs = {header, faults}};
  for (const Output& output : graph().outputs) add_stored({&output.value, 1}, answer.inputs);
  for (const Node& node : outline.nodes) {
    if (!reuse) answer.inputs.insert(answer.inputs.end(), node.outputs.begin(), node.outputs.end());
  }
  outline.nodes.push_back(answer);

  const MemoryPlan plan = plan_memory(outline, symbols, alignment);
  Storage storage{.header = plan.places[header].index,
                  .faults = plan.places[faults].index,
                  .bytes = plan.arena_bytes};
  for (const Place& place : plan.places) storage.offsets.push_back(place.index);
  for (const Value& value : graph().values)
    storage.elements.push_back(product(value.type.dims).evaluate(symbols));
  return storage;
}

}  // namespace tael::cuda
