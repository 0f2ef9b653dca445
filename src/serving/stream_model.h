#pragma once

#include <condition_variable>
#include <mutex>
#include <thread>

#include "serving/model.h"
#include "serving/scheduler/scheduler.h"
#include "serving/sequence_table.h"

namespace tael::serving {

// A model whose every request is one tick of a sequence. One worker takes the ticks, so those of a
// sequence keep their order. Whenever none waits, it prepares for the next.
class StreamModel final : public Model {
 public:
  // Throws InvalidModel where the plan and the engine disagree.
  StreamModel(Identity identity, const ModelPlan& plan, const SequencePlan& sequences,
              std::shared_ptr<const TickEngine> engine, const Tenancy& tenancy);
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
  void match_tensors();
  void work();
  void take_tick(Request& request);

  const std::shared_ptr<const TickEngine> engine_;
  std::vector<Result> results_;

  TickRunner runner_;  // These two are the worker's alone.
  SequenceTable sequences_;

  mutable std::mutex mutex_;  // Guards the next two.
  Scheduler scheduler_;
  bool stopping_ = false;
  std::condition_variable wake_;
  std::thread worker_;
};

}  // namespace tael::serving
