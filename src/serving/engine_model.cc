#include "serving/engine_model.h"

#include <algorithm>
#include <utility>

#include "compiler/padding.h"
#include "serving/warmup.h"
#include "telemetry/nvtx.h"

namespace tael::serving {
namespace {

using namespace std::chrono_literals;

constexpr int64_t kMostRowsMeasured = 4096;
constexpr Duration kLongestMeasured = 10ms;
constexpr int64_t kMostBytesReserved = 16 << 20;  // Of inputs, for each of a GPU's workers.

BatchPolicy policy_for(const ModelPlan& plan, const Engine& engine, const MemoryLimit& limit) {
  BatchPolicy policy = plan.batching;
  if (!engine.batches_rows()) policy.merging = BatchPolicy::Merging::Never;
  policy.max_work = limit.most_work();
  return policy;
}

std::vector<int> tiers_of(const std::vector<WorkerPlan>& workers) {
  std::vector<int> tiers(workers.size());
  std::ranges::transform(workers, tiers.begin(), &WorkerPlan::tier);
  return tiers;
}

}  // namespace

void allow_padding(const Engine& engine, BatchPolicy& policy) {
  if (!engine.batches_rows()) return;
  policy.pads = policy.pads || ignores_padding(engine.graph());
  policy.packs = policy.pads && skips_padding(engine.graph());
}

EngineModel::EngineModel(Identity identity, const ModelPlan& plan, Binding binding,
                         const std::vector<WorkerPlan>& workers, const Tenancy& tenancy,
                         std::shared_ptr<WorkerPools> pools, const std::string& folder)
    : Model(std::move(identity), plan.signature),
      tenancy_(tenancy),
      pools_(std::move(pools)),
      binding_(std::move(binding)),
      memory_limit_(plan.memory_limit, workers),
      scheduler_(policy_for(plan, *workers[0].engines[0], memory_limit_), tenancy,
                 tiers_of(workers), workers[0].engines.size()) {
  for (const WorkerPlan& given : workers) {
    Worker& worker = workers_.emplace_back(*this, workers_.size(), given.tier);
    for (const auto& engine : given.engines)
      worker.runners.emplace_back(engine, given.threads, binding_);
  }
  for (const Engine* engine : distinct_engines(workers))
    memory_.push_back({engine->device(), weight_bytes(*engine)});
  const auto leads_with_cpu = [](const WorkerPlan& worker) {
    return worker.engines[0]->device().kind != Device::Kind::Cuda;
  };
  if (std::ranges::all_of(workers, leads_with_cpu)) engine_for_callers_ = workers[0].engines[0];

  for (const Warmup& warmup : plan.warmups)
    at_place(fmt::format("model_warmup '{}'", warmup.name), [&] { warm_up(warmup, folder); });
  measure_costs(policy_for(plan, *workers[0].engines[0], memory_limit_));
  note_loaded();
  // Twice as many, since two versions of the model work side by side during a swap.
  for (const Worker& worker : workers_) pools_->of(worker.tier).allow_threads(2 * workers_.size());
}

EngineModel::~EngineModel() {
  for (Worker& worker : workers_) pools_->of(worker.tier).remove(worker);
}

void EngineModel::warm_up(const Warmup& warmup, const std::string& folder) {
  for (Worker& worker : workers_) {
    for (BatchRunner& runner : worker.runners) {
      for (int64_t i = 0; i < warmup.count; ++i) {
        Request request;
        fill_from_warmup(warmup, signature(), folder, request);
        check_inputs(request);
        binding_.bind(request);
        memory_limit_.check(request);
        Ticket* const ticket = &request;
        runner.run({&ticket, 1}, Clock::now());
        check_model(request.status.ok(), "{}", request.status.message);
      }
    }
  }
}

// Runs blank rows, so that the first requests find warm workers and a scheduler that knows the
// costs. A model that takes no such input is measured by its first requests instead.
void EngineModel::measure_costs(const BatchPolicy& policy) {
  const int64_t most_rows = std::min({policy.max_rows, policy.max_work, kMostRowsMeasured});
  const bool merges = policy.merging != BatchPolicy::Merging::Never;
  for (int device = 0; device < workers_[0].runners.size(); ++device) {
    for (Worker& worker : workers_) {
      BatchRunner& runner = worker.runners[device];
      if (runner.is_on_gpu()) prepare_kernels(runner, most_rows);
      measure(runner, device, 1);
    }
    for (int64_t rows = 2; merges && rows <= most_rows; rows *= 2) {
      if (measure(workers_[0].runners[device], device, rows) > kLongestMeasured) break;
    }
  }
}

bool EngineModel::make_blank(int64_t rows, Request& request) const {
  const Status made = attempt([&] {
    fill_with_blanks(signature(), rows, request);
    check_inputs(request);
    binding_.bind(request);
  });
  return made.ok();
}

// A GPU compiles kernels for each size of call, which takes seconds that no request should wait.
void EngineModel::prepare_kernels(BatchRunner& runner, int64_t most_rows) const {
  Request request;
  if (!make_blank(1, request)) return;
  const int64_t rows =
      std::min(kMostBytesReserved / std::max<int64_t>(request.bytes, 1), most_rows);
  request.symbols[kBatchSymbol] = std::max(rows, request.symbols[kBatchSymbol]);
  attempt([&] { runner.reserve(request.symbols); });  // The model may take no call so large.
}

// Returns the cost, or the longest time there is if the model takes no such batch.
Duration EngineModel::measure(BatchRunner& runner, int device, int64_t rows) {
  Request request;
  Ticket* const ticket = &request;
  if (!make_blank(rows, request)) return Duration::max();
  std::optional<BatchRunner::Timing> timing = runner.run({&ticket, 1}, Clock::now());
  // A first run touches memory for the first time, which matters only to a short one.
  if (timing && (runner.is_on_gpu() || timing->times.total() < 10 * kLongestMeasured))
    timing = runner.run({&ticket, 1}, Clock::now());
  if (!timing) return Duration::max();
  scheduler_.observe(device, request.work(), timing->times.total());
  return timing->times.total();
}

int64_t EngineModel::queued() const {
  const std::lock_guard lock(mutex_);
  return scheduler_.queued();
}

void EngineModel::hurry() {
  const std::lock_guard lock(mutex_);
  scheduler_.hurry();
  if (scheduler_.queued() == 0) return;
  for (Worker& worker : workers_) pools_->of(worker.tier).wake(worker);
}

bool EngineModel::start(Request& request, bool may_run_here) {
  binding_.bind(request);
  memory_limit_.check(request);
  std::unique_lock lock(mutex_);
  switch (scheduler_.admit(request, request.submitted, may_run_here && engine_for_callers_)) {
    case Scheduler::Admission::Refused: return true;
    case Scheduler::Admission::RunHere: run_here(request, lock); return true;
    case Scheduler::Admission::Queued: break;
  }
  wake_workers(tenancy_.tenants[request.terms.tenant].tier, lock);
  return false;
}

void EngineModel::wake_workers(int tier, std::unique_lock<std::mutex>& lock) {
  const auto claim = [&](int wanted) -> Worker* {
    for (Worker& worker : workers_) {
      if (worker.tier == wanted && !std::exchange(worker.is_awake, true)) return &worker;
    }
    return nullptr;
  };
  Worker* const claimed[] = {tier == kAnyTier ? nullptr : claim(tier), claim(kAnyTier)};
  lock.unlock();  // Or the worker would wake only to wait for the lock.
  for (Worker* worker : claimed) {
    if (worker != nullptr) pools_->of(worker->tier).wake(*worker);
  }
}

void EngineModel::run_here(Request& request, std::unique_lock<std::mutex>& lock) {
  std::unique_ptr<BatchRunner> runner;
  if (!runners_for_callers_.empty()) {
    runner = std::move(runners_for_callers_.back());
    runners_for_callers_.pop_back();
  }
  lock.unlock();
  if (runner == nullptr) runner = std::make_unique<BatchRunner>(engine_for_callers_, 1, binding_);
  Ticket* const ticket = &request;
  const std::optional<Duration> cost = run(*runner, {&ticket, 1}, request.submitted);
  lock.lock();
  if (cost) scheduler_.observe(0, request.work(), *cost);
  runners_for_callers_.push_back(std::move(runner));
}

std::optional<Duration> EngineModel::run(BatchRunner& runner, std::span<Ticket* const> requests,
                                         TimePoint now) {
  const NvtxRange range(name().c_str());
  const std::optional<BatchRunner::Timing> timing = runner.run(requests, now);
  if (!timing) return std::nullopt;
  int64_t rows = 0;
  for (const Ticket* request : requests) rows += request->rows;
  stats()->record_batch(rows, timing->times, runner.is_on_gpu(), timing->out_of_range);
  return timing->cold ? std::nullopt : std::optional(timing->times.total());
}

TimePoint EngineModel::work(Worker& worker) {
  Batch& batch = worker.batch;
  std::unique_lock lock(mutex_);
  do {
    const TimePoint now = Clock::now();
    scheduler_.next(worker.index, now, batch);
    worker.is_awake = !batch.tickets.empty() || !batch.dropped.empty();
    if (!worker.is_awake) return batch.wake_at;
    if (scheduler_.queued() > 0)
      wake_workers(worker.tier, lock);  // Another worker takes over the rest, and its timers.
    else
      lock.unlock();
    for (Ticket* ticket : batch.dropped) finish(*static_cast<Request*>(ticket));
    std::optional<Duration> cost;
    if (!batch.tickets.empty()) cost = run(worker.runners[batch.device], batch.tickets, now);
    for (Ticket* ticket : batch.tickets) finish(*static_cast<Request*>(ticket));
    lock.lock();
    if (cost) scheduler_.observe(batch.device, batch.work, *cost);
  } while (!pools_->of(worker.tier).is_short_of_threads());
  return Clock::now();
}

}  // namespace tael::serving
