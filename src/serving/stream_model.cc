#include "serving/stream_model.h"

#include <utility>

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

}  // namespace

StreamModel::StreamModel(Identity identity, const ModelPlan& plan, const SequencePlan& sequences,
                         std::shared_ptr<const TickEngine> engine, const Tenancy& tenancy,
                         std::shared_ptr<WorkerPools> pools, const std::string& folder)
    : Model(std::move(identity), plan.signature),
      engine_(std::move(engine)),
      pools_(std::move(pools)),
      inputs_(*engine_, signature(), sequences, folder),
      runner_(engine_),
      sequences_(*engine_, sequences.idle_limit, most_sequences(plan, sequences, *engine_)),
      scheduler_(plan.batching, tenancy, {kAnyTier}) {
  match_outputs();
  note_loaded();
  pools_->of(kAnyTier).allow_threads(1);
}

StreamModel::~StreamModel() { pools_->of(kAnyTier).remove(*this); }

void StreamModel::match_outputs() {
  const Graph& graph = engine_->interface();
  for (const TensorSpec& spec : signature().outputs) {
    const auto output = std::ranges::find(graph.outputs, spec.name, &Output::name);
    check_model(output != graph.outputs.end(), "'{}' is a state, or no output of the model",
                spec.name);
    const TensorType& type = graph.type(output->value);
    results_.push_back({static_cast<size_t>(output - graph.outputs.begin()),
                        shape_for_a_tick(spec, type.dtype, evaluate(type.dims, {}))});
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
  inputs_.check(request);
  request.terms.priority = 0;  // No tick may overtake another.
  request.extents = {};
  request.length = 1;
  request.bytes = request.bytes_held();
  {
    const std::lock_guard lock(mutex_);
    if (scheduler_.admit(request, request.submitted, false) == Scheduler::Admission::Refused)
      return true;
    if (std::exchange(is_awake_, true)) return false;
  }
  pools_->of(kAnyTier).wake(*this);
  return false;
}

TimePoint StreamModel::run() {
  std::unique_lock lock(mutex_);
  do {
    scheduler_.next(0, Clock::now(), batch_);
    const bool is_idle = batch_.tickets.empty() && batch_.dropped.empty();
    TickHistory* const unprepared = is_idle ? sequences_.next_unprepared() : nullptr;
    is_awake_ = !is_idle || unprepared != nullptr;
    if (!is_awake_) return batch_.wake_at;
    lock.unlock();
    // If the device fails, the sequence's next tick tries again and tells its caller.
    if (unprepared != nullptr) attempt([&] { runner_.prepare(*unprepared); });
    for (Ticket* ticket : batch_.dropped) finish(*static_cast<Request*>(ticket));
    Duration cost{};
    for (Ticket* ticket : batch_.tickets) {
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
    if (cost > Duration::zero()) scheduler_.observe(0, batch_.work, cost);
  } while (!pools_->of(kAnyTier).is_short_of_threads());
  return Clock::now();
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
      runner_.tick(*history, inputs_.feed(request, *history));
  request.outputs.clear();
  for (const auto& [index, shape] : results_)
    request.outputs.push_back(
        request.memory.copy({outputs[index].dtype, shape, outputs[index].data}));
  if (step.ends) sequences_.end(key);
}

}  // namespace tael::serving
