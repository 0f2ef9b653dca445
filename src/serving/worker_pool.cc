#include "serving/worker_pool.h"

#include <algorithm>
#include <utility>

#include <pthread.h>
#include <sys/prctl.h>

#include "base/status.h"
#include "telemetry/log.h"

namespace tael::serving {
namespace {

void pin_this_thread(const std::vector<int>& cores) {
  if (cores.empty()) return;
  cpu_set_t set;
  CPU_ZERO(&set);
  for (const int core : cores) CPU_SET(core, &set);
  if (pthread_setaffinity_np(pthread_self(), sizeof set, &set) != 0)
    log(LogLevel::Warning, "a reserved worker could not be pinned to its cores");
}

}  // namespace

WorkerPool::WorkerPool(int most_threads, std::vector<int> cores)
    : cores_(std::move(cores)), most_threads_(most_threads) {}

WorkerPool::~WorkerPool() {
  const std::lock_guard lock(mutex_);
  stopping_ = true;
  has_task_.notify_all();
}

void WorkerPool::allow_threads(int count) {
  const std::lock_guard lock(mutex_);
  most_threads_ = std::max<size_t>(most_threads_, count);
  if (threads_.empty()) start_thread();  // With one, no task can be left without any.
}

void WorkerPool::wake(Task& task) {
  std::unique_lock lock(mutex_);
  schedule(task, Clock::now());
  const bool has_idle_thread = !task.is_running_ && idle_threads_ > 0;
  if (!has_idle_thread) return attend_to_tasks();
  lock.unlock();  // Or the thread would wake only to wait for the lock.
  has_task_.notify_one();
}

void WorkerPool::remove(Task& task) {
  std::unique_lock lock(mutex_);
  task.is_removed_ = true;
  due_.erase({task.due_, &task});
  task_ended_.wait(lock, [&] { return !task.is_running_; });
}

bool WorkerPool::is_short_of_threads() const {
  const TimePoint due = unattended_from_.load(std::memory_order_relaxed);
  return due != kNever && due <= Clock::now();
}

void WorkerPool::schedule(Task& task, TimePoint due) {
  if (task.is_removed_ || due >= task.due_) return;
  due_.erase({task.due_, &task});
  task.due_ = due;
  if (!task.is_running_) due_.insert({due, &task});
}

// Sees to it that some thread will look at the first of the tasks that wait.
void WorkerPool::attend_to_tasks() {
  TimePoint unattended = kNever;
  if (!due_.empty() && due_.begin()->first < next_alarm_) {
    if (idle_threads_ > 0)
      has_task_.notify_one();
    else if (threads_.size() >= most_threads_ || !attempt([&] { start_thread(); }).ok())
      unattended = due_.begin()->first;
  }
  unattended_from_.store(unattended, std::memory_order_relaxed);
}

void WorkerPool::start_thread() {
  threads_.emplace_back([this] { serve(); });
  ++idle_threads_;
}

void WorkerPool::serve() {
  pin_this_thread(cores_);
  pthread_setname_np(pthread_self(), "tael-worker");
  prctl(PR_SET_TIMERSLACK, 1000);  // Batching windows may be shorter than the default, 50 µs.
  std::unique_lock lock(mutex_);
  while (!stopping_) {
    if (due_.empty() || due_.begin()->first > Clock::now()) {
      wait_for_task(lock);
      continue;
    }
    Task& task = *due_.extract(due_.begin()).value().second;
    task.due_ = kNever;
    task.is_running_ = true;
    --idle_threads_;
    attend_to_tasks();
    lock.unlock();
    const TimePoint next = task.run();
    lock.lock();
    ++idle_threads_;
    task.is_running_ = false;
    schedule(task, std::min(next, std::exchange(task.due_, kNever)));
    if (task.is_removed_) task_ended_.notify_all();
  }
}

// Only one of the idle threads needs to watch the clock.
void WorkerPool::wait_for_task(std::unique_lock<std::mutex>& lock) {
  if (due_.empty() || next_alarm_ <= due_.begin()->first) return has_task_.wait(lock);
  const TimePoint alarm = next_alarm_ = due_.begin()->first;
  has_task_.wait_until(lock, alarm);
  next_alarm_ = kNever;
}

WorkerPools::WorkerPools(const Tenancy& tenancy, int threads) {
  // Well above the number of cores, so that a few slow models cannot hold up a quick one.
  const int most_threads = std::max(64, 4 * threads);
  pools_.emplace_back(most_threads, std::vector<int>());
  for (const Tier& tier : tenancy.tiers) pools_.emplace_back(most_threads, tier.cores);
}

}  // namespace tael::serving
