#pragma once

#include <deque>
#include <memory>
#include <mutex>
#include <vector>

#include "serving/batch_runner.h"
#include "serving/memory_limit.h"
#include "serving/model.h"
#include "serving/scheduler/scheduler.h"
#include "serving/worker_pool.h"

namespace tael::serving {

// An encoder that masks its padding needs no configuration to batch different lengths.
void allow_padding(const Engine& engine, BatchPolicy& policy);

// A model that engines run: its scheduler, and the workers that do what the scheduler says.
class EngineModel final : public Model {
 public:
  // Warms every worker up before it returns. Warm-up files are looked for under `folder`.
  EngineModel(Identity identity, const ModelPlan& plan, Binding binding,
              const std::vector<WorkerPlan>& workers, const Tenancy& tenancy,
              std::shared_ptr<WorkerPools> pools, const std::string& folder);
  ~EngineModel() override;

  int64_t queued() const override;
  std::vector<Memory> memory() const override { return memory_; }
  void hurry() override;

 private:
  struct Worker final : WorkerPool::Task {
    Worker(EngineModel& its_model, int its_index, int its_tier)
        : model(its_model), index(its_index), tier(its_tier) {}
    TimePoint run() override { return model.work(*this); }

    EngineModel& model;
    const int index;
    const int tier;
    std::deque<BatchRunner> runners;  // By device.
    Batch batch;
    bool is_awake = false;  // It will ask the scheduler again. The model's mutex guards this.
  };

  bool start(Request& request, bool may_run_here) override;
  void run_here(Request& request, std::unique_lock<std::mutex>& lock);
  // Returns what the batch cost, if the next of its size should cost the same.
  std::optional<Duration> run(BatchRunner& runner, std::span<Ticket* const> requests,
                              TimePoint now);
  TimePoint work(Worker& worker);
  // Wakes one of the shared workers, and one of those reserved for the tier. It lets go of the
  // lock.
  void wake_workers(int tier, std::unique_lock<std::mutex>& lock);

  void warm_up(const Warmup& warmup, const std::string& folder);
  void measure_costs(const BatchPolicy& policy);
  bool make_blank(int64_t rows, Request& request) const;
  void prepare_kernels(BatchRunner& runner, int64_t most_rows) const;
  Duration measure(BatchRunner& runner, int device, int64_t rows);

  const Tenancy& tenancy_;
  const std::shared_ptr<WorkerPools> pools_;
  const Binding binding_;
  const MemoryLimit memory_limit_;
  std::vector<Memory> memory_;
  std::shared_ptr<const Engine> engine_for_callers_;  // Null unless callers may run it.
  std::deque<Worker> workers_;

  mutable std::mutex mutex_;  // Guards the rest.
  Scheduler scheduler_;
  std::vector<std::unique_ptr<BatchRunner>> runners_for_callers_;  // Those not in use.
};

}  // namespace tael::serving
