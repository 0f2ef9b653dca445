#pragma once

#include <atomic>
#include <condition_variable>
#include <deque>
#include <memory>
#include <mutex>
#include <set>
#include <thread>
#include <vector>

#include "base/clock.h"
#include "serving/scheduler/tenancy.h"

namespace tael::serving {

// The threads that all the models of a server share. A model's worker is a task, which has a thread
// only while it has something to do. So the number of threads follows the number of batches that
// run at once, and not the number of models. Threads are started as they are needed, up to a limit,
// beyond which the tasks take turns. Safe to share among threads.
class WorkerPool {
 public:
  class Task {
   public:
    virtual ~Task() = default;

    // Does the work that there is, and returns when it next wants to run: kNever for when it is
    // woken. It runs on one thread at a time, and must not throw.
    virtual TimePoint run() = 0;

   private:
    friend class WorkerPool;

    TimePoint due_ = kNever;
    bool is_running_ = false;
    bool is_removed_ = false;
  };

  // The threads run on these cores, or with none on any.
  WorkerPool(int most_threads, std::vector<int> cores);
  ~WorkerPool();

  // Raises the limit, if it is lower.
  void allow_threads(int count);

  // Has the task run soon, or once more if it is running.
  void wake(Task& task);
  // Returns when the task is not running and never will again.
  void remove(Task& task);

  // Whether a task is due and has no thread. One that could go on should then return instead.
  bool is_short_of_threads() const;

 private:
  void schedule(Task& task, TimePoint due);
  void attend_to_tasks();
  void start_thread();
  void serve();
  void wait_for_task(std::unique_lock<std::mutex>& lock);

  const std::vector<int> cores_;
  std::atomic<TimePoint> unattended_from_ = kNever;  // When the first task without a thread is due.

  std::mutex mutex_;  // Guards the rest, and the private members of the tasks.
  size_t most_threads_;
  std::set<std::pair<TimePoint, Task*>> due_;  // Of those that are not running.
  int idle_threads_ = 0;                       // With those that are starting.
  TimePoint next_alarm_ = kNever;              // When an idle thread will wake by itself.
  bool stopping_ = false;
  std::condition_variable has_task_;
  std::condition_variable task_ended_;
  std::vector<std::jthread> threads_;
};

// A server's pools: one for the workers that all tiers share, and one for each tier's reserved
// ones.
class WorkerPools {
 public:
  // `threads` is the number of CPU threads that each model may use.
  WorkerPools(const Tenancy& tenancy, int threads);

  WorkerPool& of(int tier) { return pools_[tier - kAnyTier]; }

 private:
  std::deque<WorkerPool> pools_;
};

}  // namespace tael::serving
