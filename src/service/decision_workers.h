#pragma once

#include <atomic>
#include <condition_variable>
#include <functional>
#include <mutex>
#include <thread>
#include <vector>

#include "base/function_ref.h"
#include "serving/scheduler/fair_queue.h"

namespace tael::service {

// The threads that make decisions, and the queue in which tenants take turns for them. Safe to
// share among threads.
class DecisionWorkers {
 public:
  using Task = std::function<void()>;

  // `count` tasks run at once, and each tenant may have `most_queued` waiting.
  DecisionWorkers(const serving::Tenancy& tenancy, int count, int64_t most_queued);
  // Runs those that wait first.
  ~DecisionWorkers();

  // False if the tenant's queue is full.
  bool enqueue(int tenant, Task task);
  // For the rest of a task that was admitted before, which is never refused.
  void resume(int tenant, Task task);

  // For a task's part that mostly waits, as for a batch of a model to fill and run. Another thread
  // takes the next task meanwhile, up to a limit.
  void while_waiting(FunctionRef<void()> part);

  bool has_backlog() const { return queued_ > 0; }

 private:
  struct Job : serving::Ticket {
    Task run;
  };

  void push(int tenant, Task task);
  bool may_start_job() const { return !queue_.empty() && busy_ - waiting_ < count_; }
  void find_thread();
  void work_until_stopped();

  const int count_;
  const int64_t most_queued_;
  std::atomic<int64_t> queued_ = 0;

  std::mutex mutex_;  // Guards the rest.
  std::condition_variable has_job_;
  serving::FairQueue queue_;
  uint64_t last_serial_ = 0;
  int busy_ = 0;
  int waiting_ = 0;  // Of those that are busy.
  bool stopping_ = false;
  std::vector<std::jthread> threads_;
};

}  // namespace tael::service
