#pragma once

#include "base/function_ref.h"

namespace tael {

// One thread's part in a stream of jobs, which are done side by side and delivered in order.
class OrderedWorker {
 public:
  virtual ~OrderedWorker() = default;

  // Takes the next job, or returns false at the end. One worker at a time.
  virtual bool take() = 0;
  virtual void work() = 0;
  // One worker at a time, in the order in which the jobs were taken.
  virtual void deliver() = 0;
};

// Runs each worker on a thread, the first on the caller's. An exception ends the stream at its
// job's turn, so the one that is rethrown does not depend on timing.
void run_in_order(int workers, FunctionRef<OrderedWorker&(int index)> worker_at);

}  // namespace tael
