#pragma once

#include <cstdint>
#include <memory>

#include "base/function_ref.h"

namespace tael {

// The cores that this process may use, by its affinity mask and its control group's quota.
int available_cores();

// Threads that share one loop at a time. The calling thread takes part, so a pool of one starts
// none. Only one thread may call it at a time.
class ThreadPool {
 public:
  explicit ThreadPool(int threads);
  ~ThreadPool();

  int size() const { return size_; }

  // Calls task(index, worker) for each index below `count`, with worker below size(), and returns
  // when all have ended. Rethrows a task's exception. Allocates nothing.
  void for_each(int64_t count, FunctionRef<void(int64_t index, int worker)> task);

 private:
  class Crew;
  int size_;
  std::unique_ptr<Crew> crew_;
};

}  // namespace tael
