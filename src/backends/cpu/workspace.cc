#include "backends/cpu/workspace.h"

#include <algorithm>
#include <functional>

#include "engine/profile.h"
#include "ops/movement.h"
#include "ops/tokens.h"

namespace tael::cpu {

using Region = Place::Region;

Workspace::Workspace(const Schedule& schedule, int threads)
    : schedule_(schedule), threads_(threads), symbols_(schedule.graph().symbols.size()) {
  const Graph& graph = schedule.graph();
  for (const Schedule::Step& step : schedule.steps()) {
    for (const ValueId id : step.node->inputs) inputs_.push_back({graph.type(id).dtype});
    for (const ValueId id : step.node->outputs) outputs_.push_back({graph.type(id).dtype});
  }
  patches_.reserve(inputs_.size() + outputs_.size());
  bound_to_.reserve(graph.symbols.size());
  settled_for_.reserve(graph.symbols.size());
}

void Workspace::plan(Symbols symbols) {
  bound_to_.clear();
  settled_for_.clear();
  MemoryPlan plan = schedule_.memory_plan(symbols);
  if (plan.arena_bytes > arena_.size()) arena_ = Buffer::allocate(plan.arena_bytes);
  const size_t scratch_bytes = schedule_.scratch_bytes(symbols) * threads_;
  if (scratch_bytes > scratch_.size()) scratch_ = Buffer::allocate(scratch_bytes);
  places_ = std::move(plan.places);
  planned_for_.assign(symbols.begin(), symbols.end());
}

void Workspace::reserve(Symbols call, int64_t rows) {
  schedule_.symbols_for(call, rows, symbols_);
  if (std::ranges::equal(symbols_, planned_for_, std::less_equal{})) return;
  std::vector<int64_t> largest = symbols_;
  for (size_t index = 0; index < planned_for_.size(); ++index)
    largest[index] = std::max(largest[index], planned_for_[index]);
  plan(largest);
}

bool Workspace::bind_view(ValueId id, Symbols symbols, Shape& shape, const void*& data) {
  const Graph& graph = schedule_.graph();
  const TensorType& type = graph.type(id);
  const Place& place = places_[id];
  shape = evaluate(type.dims, symbols);
  if (place.region == Region::Constant) {
    data = graph.constant(static_cast<ValueId>(place.index))->view().data;
  } else if (place.region == Region::Arena) {
    data = arena_.data() + place.index;
    return shape.elements() <= evaluate(type.dims, planned_for_).elements();
  } else {
    const TensorType& whole =
        graph.type(place.region == Region::Input ? graph.inputs[place.index].value
                                                 : graph.outputs[place.index].value);
    const int64_t bytes = byte_size(whole.dtype, evaluate(whole.dims, symbols));
    patches_.push_back({&data, place, schedule_.layout() ? bytes / symbols[kBatchSymbol] : 0});
  }
  return true;
}

bool Workspace::bind(Symbols symbols) {
  bound_to_.clear();
  patches_.clear();
  auto input = inputs_.begin();
  auto output = outputs_.begin();
  bool fits = schedule_.scratch_bytes(symbols) * threads_ <= scratch_.size();
  for (const Schedule::Step& step : schedule_.steps()) {
    for (const ValueId id : step.node->inputs) {
      fits &= bind_view(id, symbols, input->shape, input->data);
      ++input;
    }
    for (const ValueId id : step.node->outputs) {
      fits &= bind_view(id, symbols, output->shape, const_cast<const void*&>(output->data));
      ++output;
    }
  }
  if (fits) bound_to_.assign(symbols.begin(), symbols.end());
  return fits;
}

void Workspace::move_to(const Call& call, int64_t first_row) {
  if (symbols_ != bound_to_ && !bind(symbols_)) {
    plan(symbols_);  // Some value shrinks as a symbol grows.
    bind(symbols_);
  }
  for (const Patch& patch : patches_) {
    const void* start = patch.place.region == Region::Input ? call.inputs[patch.place.index]
                                                            : call.outputs[patch.place.index];
    *patch.data = static_cast<const std::byte*>(start) + first_row * patch.row_bytes;
  }
}

void Workspace::run(const Call& call, int64_t first_row, int64_t rows, ThreadPool& threads) {
  schedule_.symbols_for(call.symbols, rows, symbols_);
  move_to(call, first_row);
  const Symbols tile = symbols_;
  const auto faults = schedule_.layout() ? call.faults.subspan(first_row, rows) : call.faults;

  const Symbols lengths = call.symbols.subspan(kBatchSymbol + 1);
  const bool has_settled =
      settled_for_.size() == call.symbols.size() &&
      std::ranges::equal(lengths, Symbols(settled_for_).subspan(kBatchSymbol + 1));
  if (!has_settled) settled_for_.clear();

  const TensorView* inputs = inputs_.data();
  const MutableTensorView* outputs = outputs_.data();
  if (call.profile != nullptr) marks_.assign(1, Clock::now());
  for (const Schedule::Step& step : schedule_.steps()) {
    const Node& node = *step.node;
    const auto reject = [&](int input, int64_t element) {
      record_fault(schedule_.layout(), *step.blamed, input, element, tile, faults);
    };
    const bool reshaped_in_place = node.op == kReshape.name && inputs->data == outputs->data;
    if (!reshaped_in_place && !(step.is_settled && has_settled)) {
      step.kernel->run({{{inputs, node.inputs.size()},
                         {outputs, node.outputs.size()},
                         tile,
                         schedule_.graph().run_length,
                         reject},
                        scratch_.data(),
                        threads});
    }
    if (schedule_.tokens() && node.op == kLiveTokens.name) {
      symbols_[schedule_.tokens()->index] = outputs->values<int64_t>().back();
      move_to(call, first_row);
    }
    inputs += node.inputs.size();
    outputs += node.outputs.size();
    if (call.profile != nullptr) marks_.push_back(Clock::now());
  }
  if (!has_settled) settled_for_.assign(call.symbols.begin(), call.symbols.end());
  if (call.profile != nullptr) add_times(*call.profile);
}

void Workspace::add_times(Profile& profile) {
  for (size_t index = 0; index < schedule_.steps().size(); ++index) {
    const Schedule::Step& step = schedule_.steps()[index];
    profile.add(
        &step, [&] { return schedule_.describe(step); },
        to_seconds(marks_[index + 1] - marks_[index]),
        work_of(schedule_.graph(), *step.node, symbols_));
  }
}

}  // namespace tael::cpu
