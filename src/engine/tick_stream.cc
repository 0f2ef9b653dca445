#include "engine/tick_stream.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "base/float_mode.h"
#include "ops/op.h"

namespace tael {
namespace {

Tensor zeros_like(const Graph& graph, ValueId value) {
  const TensorType& type = graph.type(value);
  return {type.dtype, evaluate(type.dims, {})};
}

void overwrite(Tensor& target, const void* data) {
  if (target.buffer().size() > 0) std::memcpy(target.buffer().data(), data, target.buffer().size());
}

}  // namespace

TickEngine::TickEngine(const Graph& graph, const Backend& backend, const TickOptions& options) {
  const StandardFloatMode float_mode;
  TickSplit split = split_for_ticks(graph, options);
  tick_shape_ = evaluate(split.late.type(split.late.inputs[0].value).dims, {});
  window_ = split.window;
  time_axis_ = split.time_axis;
  interface_.add_input(split.late.inputs[0].name, {DType::F32, to_dims(tick_shape_)});
  interface_.outputs = split.late.outputs;
  interface_.outputs.resize(interface_.outputs.size() - split.first_states.size());
  for (Output& output : interface_.outputs)
    output.value = interface_.add_value(split.late.type(output.value));
  first_history_ = std::move(split.first_states);
  if (window_ > 1) first_history_ = {zeros_like(split.early, split.early.inputs[0].value)};
  for (Output& output : split.late.outputs) output.on_request = false;
  if (!split.early.outputs.empty())
    early_ = std::make_shared<const Engine>(std::move(split.early), backend);
  late_ = std::make_shared<const Engine>(std::move(split.late), backend);
}

int64_t TickEngine::weight_bytes() const {
  const int64_t one_row[] = {1};
  return late_->program().memory_use(one_row).weight_bytes +
         (early_ ? early_->program().memory_use(one_row).weight_bytes : 0);
}

size_t TickEngine::find_state(std::string_view input) const {
  const std::span<const Input> states =
      early_ ? std::span<const Input>(early_->graph().inputs) : std::span<const Input>();
  const auto found = std::ranges::find(states, input, &Input::name);
  if (found == states.end()) fail(ErrorCode::InvalidArgument, "'{}' is no state", input);
  return found - states.begin();
}

TickHistory::TickHistory(const TickEngine& engine) : last_tick_(DType::F32, engine.tick_shape()) {
  for (const Tensor& first : engine.first_history_) past_.push_back(Tensor::copy_of(first.view()));
  const Graph& late = engine.late_->graph();
  for (const Input& input : std::span(late.inputs).subspan(1))
    ready_.push_back(zeros_like(late, input.value));
}

void TickHistory::reset(const TickEngine& engine) {
  for (size_t i = 0; i < past_.size(); ++i)
    overwrite(past_[i], engine.first_history_[i].buffer().data());
  must_slide_ = false;
  is_prepared_ = false;
  ticks_ = 0;
}

void TickHistory::set_state(size_t place, const void* bytes) {
  const Buffer& held = past_[place].buffer();
  if (held.size() == 0 || std::memcmp(held.data(), bytes, held.size()) == 0) return;
  overwrite(past_[place], bytes);
  is_prepared_ = false;
}

int64_t TickHistory::bytes() const {
  size_t bytes = last_tick_.buffer().size();
  for (const Tensor& tensor : past_) bytes += tensor.buffer().size();
  for (const Tensor& tensor : ready_) bytes += tensor.buffer().size();
  return static_cast<int64_t>(bytes);
}

TickRunner::TickRunner(std::shared_ptr<const TickEngine> engine)
    : engine_(std::move(engine)),
      late_(engine_->late_),
      early_inputs_(engine_->first_history_.size()),
      late_inputs_(engine_->late_->graph().inputs.size()) {
  if (engine_->early_) early_.emplace(engine_->early_);
  for (const Output& output : engine_->interface_.outputs)
    predictions_.push_back(
        results_.emplace_back(zeros_like(engine_->interface_, output.value)).view());

  // Whatever a first call allocates is allocated now.
  TickHistory history(*engine_);
  prepare(history);
  rehearse(history);
}

void TickRunner::slide(TickHistory& history) const {
  const auto [outer, steps, inner] = split_at(history.past_[0].shape(), engine_->time_axis_);
  for (int64_t part = 0; part < outer; ++part) {
    float* window = history.past_[0].mutable_values<float>().data() + part * steps * inner;
    float* end = std::copy(window + inner, window + steps * inner, window);
    std::copy_n(history.last_tick_.values<float>().data() + part * inner, inner, end);
  }
}

void TickRunner::prepare(TickHistory& history) {
  if (history.is_prepared_) return;
  if (std::exchange(history.must_slide_, false)) slide(history);
  if (early_) {
    std::ranges::transform(history.past_, early_inputs_.begin(), &Tensor::view);
    const Results results = early_->run(early_inputs_);
    history.early_fault_ = results.faults[0];
    for (size_t i = 0; i < history.ready_.size(); ++i)
      overwrite(history.ready_[i], results.outputs[i].data);
  }
  history.is_prepared_ = true;
}

void TickRunner::rehearse(const TickHistory& history) {
  run_late(history, history.last_tick_.values<float>().data());
}

Results TickRunner::run_late(const TickHistory& history, const float* values) {
  late_inputs_[0] = TensorView::of(values, engine_->tick_shape_);
  std::ranges::transform(history.ready_, late_inputs_.begin() + 1, &Tensor::view);
  return late_.run(late_inputs_);
}

std::span<const TensorView> TickRunner::tick(TickHistory& history, std::span<const float> values) {
  if (std::ssize(values) != engine_->tick_shape_.elements()) {
    fail(ErrorCode::InvalidArgument, "a tick has {} values, not {}",
         engine_->tick_shape_.elements(), values.size());
  }
  prepare(history);
  if (history.early_fault_ != kNoFault) {
    fail(ErrorCode::InvalidArgument, "the model rejects an older tick, so reset the stream: {}",
         engine_->early_->describe(history.early_fault_));
  }
  const Results results = run_late(history, values.data());
  if (results.failed_rows > 0)
    fail(ErrorCode::InvalidArgument, "{}", engine_->late_->describe(results.faults[0]));

  for (size_t i = 0; i < results_.size(); ++i) overwrite(results_[i], results.outputs[i].data);
  for (size_t i = results_.size(); i < results.outputs.size(); ++i)
    overwrite(history.past_[i - results_.size()], results.outputs[i].data);
  overwrite(history.last_tick_, values.data());
  history.must_slide_ = engine_->window_ > 1;
  history.is_prepared_ = false;
  ++history.ticks_;
  return predictions_;
}

}  // namespace tael
