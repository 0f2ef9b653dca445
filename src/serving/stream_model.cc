#include "serving/stream_model.h"

#include <pthread.h>

#include "base/strings.h"

namespace tael::serving {
namespace {

constexpr int64_t kUsualRoomForSequences = 256 << 20;
constexpr int64_t kBookkeepingOfASequence = 1024;

int64_t most_sequences(const ModelPlan& plan, const SequencePlan& sequences,
                       const TickEngine& engine) {
  const int64_t each = TickHistory(engine).bytes() + kBookkeepingOfASequence;
  if (!plan.memory_limit)
    return sequences.most_sequences > 0 ? sequences.most_sequences
                                        : std::max<int64_t>(kUsualRoomForSequences / each, 1);
  const int64_t fitting = (*plan.memory_limit - engine.weight_bytes()) / each;
  check_model(fitting > 0, "the model needs {} for one sequence, which is over its limit of {}",
              format_bytes(engine.weight_bytes() + each), format_bytes(*plan.memory_limit));
  return sequences.most_sequences > 0 ? std::min(fitting, sequences.most_sequences) : fitting;
}

// The shape that the configuration gives to a tensor of one tick.
Shape shape_for_a_tick(const TensorSpec& spec, const Graph& graph, ValueId value) {
  const TensorType& type = graph.type(value);
  const Shape own = evaluate(type.dims, {});
  Shape shape = spec.admits(own) ? own : spec.shape;
  for (size_t axis = 0; axis < shape.rank(); ++axis)
    if (shape[axis] == kAnyExtent) shape[axis] = 1;
  check_model(spec.dtype == type.dtype && byte_size(DType::U8, shape) == own.elements(),
              "the configuration makes '{}' {} {}, but for one tick it is {}", spec.name,
              dtype_name(spec.dtype), format_shape(spec.shape), graph.describe(type));
  return shape;
}

}  // namespace

StreamModel::StreamModel(Identity identity, const ModelPlan& plan, const SequencePlan& sequences,
                         std::shared_ptr<const TickEngine> engine, const Tenancy& tenancy)
    : Model(std::move(identity), plan.signature),
      engine_(std::move(engine)),
      runner_(engine_),
      sequences_(*engine_, sequences.idle_limit, most_sequences(plan, sequences, *engine_)),
      scheduler_(plan.batching, tenancy, {kAnyTier}) {
  match_tensors();
  note_loaded();
  worker_ = std::thread([this] { work(); });
}

StreamModel::~StreamModel() {
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  wake_.notify_one();
  worker_.join();
}

void StreamModel::match_tensors() {
  const Graph& graph = engine_->interface();
  const std::vector<TensorSpec>& inputs = signature().inputs;
  check_model(inputs.size() == 1 && inputs[0].name == graph.inputs[0].name,
              "the stream's one input is '{}', but the configuration lists {}",
              graph.inputs[0].name, list_names(inputs));
  shape_for_a_tick(inputs[0], graph, graph.inputs[0].value);
  for (const TensorSpec& spec : signature().outputs) {
    const auto output = std::ranges::find(graph.outputs, spec.name, &Output::name);
    check_model(output != graph.outputs.end(), "'{}' is a state, or no output of the model",
                spec.name);
    results_.push_back({static_cast<size_t>(output - graph.outputs.begin()),
                        shape_for_a_tick(spec, graph, output->value)});
  }
}

int64_t StreamModel::queued() const {
  const std::lock_guard lock(mutex_);
  return scheduler_.queued();
}

std::vector<Model::Memory> StreamModel::memory() const {
  return {{engine_->device(), engine_->weight_bytes()}};
}

bool StreamModel::start(Request& request, bool /*may_run_here*/) {
  if (request.terms.sequence.id.empty()) {
    fail(ErrorCode::InvalidArgument, "a request to the model '{}' must have a sequence_id", name());
  }
  if (request.inputs[0].shape.elements() != engine_->tick_shape().elements()) {
    fail(ErrorCode::InvalidArgument, "a request to the model '{}' holds one tick, {}, not {}",
         name(), format_shape(engine_->tick_shape()), format_shape(request.inputs[0].shape));
  }
  request.terms.priority = 0;  // No tick may overtake another.
  request.extents = {};
  request.length = 1;
  request.bytes = request.bytes_held();
  {
    const std::lock_guard lock(mutex_);
    if (scheduler_.admit(request, request.submitted, false) == Scheduler::Admission::Refused)
      return true;
  }
  wake_.notify_one();
  return false;
}

void StreamModel::work() {
  pthread_setname_np(pthread_self(), "tael-stream");
  Batch batch;
  std::unique_lock lock(mutex_);
  while (!stopping_) {
    scheduler_.next(0, Clock::now(), batch);
    const bool is_idle = batch.tickets.empty() && batch.dropped.empty();
    TickHistory* const unprepared = is_idle ? sequences_.next_unprepared() : nullptr;
    if (is_idle && unprepared == nullptr) {
      if (batch.wake_at == kNever)
        wake_.wait(lock);
      else
        wake_.wait_until(lock, batch.wake_at);
      continue;
    }
    lock.unlock();
    // If the device fails, the sequence's next tick tries again and tells its caller.
    if (unprepared != nullptr) attempt([&] { runner_.prepare(*unprepared); });
    for (Ticket* ticket : batch.dropped) finish(*static_cast<Request*>(ticket));
    Duration cost{};
    for (Ticket* ticket : batch.tickets) {
      Request& request = *static_cast<Request*>(ticket);
      request.started = Clock::now();
      request.status = attempt([&] { take_tick(request); });
      request.ended = Clock::now();
      request.times = {{}, request.ended - request.started, {}};
      if (request.status.ok()) {
        cost += request.times.total();
        stats()->record_batch(1, request.times, engine_->device().kind == Device::Kind::Cuda);
      }
      finish(request);
    }
    lock.lock();
    if (cost > Duration::zero()) scheduler_.observe(0, batch.work, cost);
  }
}

void StreamModel::take_tick(Request& request) {
  const SequenceStep& step = request.terms.sequence;
  const SequenceTable::Key key{request.terms.tenant, step.id};
  sequences_.expire(request.submitted);  // Time in the queue is not idleness.
  TickHistory* const history =
      step.starts ? &sequences_.start(key, request.started) : sequences_.find(key, request.started);
  if (history == nullptr) {
    fail(ErrorCode::InvalidArgument,
         "the sequence {} is not open: it has ended, was idle for too long, or began before the "
         "model was loaded. Its first request must set sequence_start",
         step.id);
  }
  const std::span<const TensorView> outputs =
      runner_.tick(*history, request.inputs[0].values<float>());
  request.outputs.clear();
  for (const auto& [index, shape] : results_)
    request.outputs.push_back(
        request.memory.copy({outputs[index].dtype, shape, outputs[index].data}));
  if (step.ends) sequences_.end(key);
}

}  // namespace tael::serving
