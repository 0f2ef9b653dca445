#pragma once

#include <mutex>

#include "serving/model.h"
#include "serving/scheduler/scheduler.h"
#include "serving/sequence_table.h"
#include "serving/tick_inputs.h"
#include "serving/worker_pool.h"

namespace tael::serving {

// A model whose every request is one tick of a sequence. One worker takes the ticks, so those of a
// sequence keep their order. Whenever none waits, it prepares for the next.
class StreamModel final : public Model, private WorkerPool::Task {
 public:
  // Throws InvalidModel where the plan and the engine disagree. The files that the plan names
  // are looked for under `folder`.
  StreamModel(Identity identity, const ModelPlan& plan, const SequencePlan& sequences,
              std::shared_ptr<const TickEngine> engine, const Tenancy& tenancy,
              std::shared_ptr<WorkerPools> pools, const std::string& folder);
  ~StreamModel() override;

  int64_t queued() const override;
  std::vector<Memory> memory() const override;

 private:
  // An output of the signature, as one of a tick's.
  struct Result {
    size_t index = 0;
    Shape shape;
  };

  bool keeps_sequences() const override { return true; }
  bool start(Request& request, bool may_run_here) override;
  void match_outputs();
  TimePoint run() override;
  void take_tick(Request& request);

  const std::shared_ptr<const TickEngine> engine_;
  const std::shared_ptr<WorkerPools> pools_;
  const TickInputs inputs_;
  std::vector<Result> results_;

  TickRunner runner_;  // These three are the worker's alone.
  SequenceTable sequences_;
  Batch batch_;

  mutable std::mutex mutex_;  // Guards the next two.
  Scheduler scheduler_;
  bool is_awake_ = false;  // The worker will ask the scheduler again.
};

}  // namespace tael::serving
