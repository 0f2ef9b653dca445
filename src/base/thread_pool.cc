#include "base/thread_pool.h"

#include <algorithm>
#include <atomic>
#include <chrono>
#include <exception>
#include <fstream>
#include <map>
#include <mutex>
#include <optional>
#include <thread>
#include <utility>
#include <vector>

#include <sched.h>

#include "base/arithmetic.h"
#include "base/float_mode.h"
#include "base/shared_helpers.h"

namespace tael {
namespace {

// Waking a sleeping thread takes longer than a small layer does, so a waiter spins this long first.
constexpr std::chrono::microseconds kSpin{50};

void await_change(const std::atomic<uint32_t>& word, uint32_t seen) {
  const auto give_up = std::chrono::steady_clock::now() + kSpin;
  while (word.load() == seen) {
    if (std::chrono::steady_clock::now() > give_up) word.wait(seen);
  }
}

std::atomic<bool> helpers_are_shared = false;

}  // namespace

// The threads that help one caller at a time with its loops.
class HelperThreads {
 public:
  using Task = FunctionRef<void(int64_t, int)>;

  explicit HelperThreads(int threads) {
    try {
      for (int worker = 1; worker < threads; ++worker)
        helpers_.emplace_back([this, worker] { serve(worker); });
    } catch (const std::system_error& error) {
      dismiss();
      fail(ErrorCode::Unavailable, "cannot start {} threads: {}", threads, error.what());
    }
  }

  ~HelperThreads() { dismiss(); }

  void run(int64_t count, const Task& task) {
    task_ = &task;
    count_ = count;
    next_ = 0;
    ++round_;
    round_.notify_all();
    work(0);
    ++round_;
    for (uint32_t busy = busy_; busy != 0; busy = busy_) await_change(busy_, busy);
    if (failure_) std::rethrow_exception(std::exchange(failure_, nullptr));
  }

 private:
  void dismiss() {
    stopping_ = true;
    round_ += 2;
    round_.notify_all();
    helpers_.clear();
  }

  // A helper joins only while the round is open, so the caller never waits for one that overslept.
  void serve(int worker) {
    const StandardFloatMode float_mode;
    for (uint32_t seen = 0; !stopping_;) {
      await_change(round_, seen);
      seen = round_;
      if (seen % 2 == 0) continue;
      ++busy_;
      if (round_ == seen) work(worker);
      if (--busy_ == 0) busy_.notify_one();
    }
  }

  void work(int worker) {
    try {
      for (int64_t index = next_++; index < count_; index = next_++) (*task_)(index, worker);
    } catch (...) {
      const std::lock_guard lock(failure_mutex_);
      if (!failure_) failure_ = std::current_exception();
    }
  }

  const Task* task_ = nullptr;
  int64_t count_ = 0;
  alignas(64) std::atomic<int64_t> next_ = 0;
  alignas(64) std::atomic<uint32_t> round_ = 0;  // Odd while a loop is open to helpers.
  alignas(64) std::atomic<uint32_t> busy_ = 0;
  std::atomic<bool> stopping_ = false;
  std::mutex failure_mutex_;
  std::exception_ptr failure_;
  std::vector<std::jthread> helpers_;
};

// Sets of helpers, all of one size, that no loop is using. The set that was used last goes out
// first, as its threads may not have gone to sleep yet.
class SpareHelperThreads {
 public:
  explicit SpareHelperThreads(int threads) : threads_(threads) {}

  void run(int64_t count, const HelperThreads::Task& task) {
    const auto give_back = [this](HelperThreads* helpers) {
      const std::lock_guard lock(mutex_);
      spare_.emplace_back(helpers);
    };
    const std::unique_ptr<HelperThreads, decltype(give_back)> borrowed(take().release(), give_back);
    borrowed->run(count, task);
  }

  // They are never freed, since a pool may be in use while the process ends.
  static SpareHelperThreads& of_size(int threads) {
    static std::mutex mutex;
    static auto& by_size = *new std::map<int, SpareHelperThreads>;
    const std::lock_guard lock(mutex);
    return by_size.try_emplace(threads, threads).first->second;
  }

 private:
  std::unique_ptr<HelperThreads> take() {
    std::unique_lock lock(mutex_);
    if (spare_.empty()) {
      spare_.reserve(++made_);  // So that giving them back cannot fail.
      lock.unlock();
      return std::make_unique<HelperThreads>(threads_);
    }
    std::unique_ptr<HelperThreads> helpers = std::move(spare_.back());
    spare_.pop_back();
    return helpers;
  }

  const int threads_;
  std::mutex mutex_;
  size_t made_ = 0;
  std::vector<std::unique_ptr<HelperThreads>> spare_;
};

int available_cores() {
  cpu_set_t allowed;
  int64_t cores = sched_getaffinity(0, sizeof allowed, &allowed) == 0 ? CPU_COUNT(&allowed) : 1;
  int64_t quota = 0;
  int64_t period = 0;
  if (std::ifstream limit("/sys/fs/cgroup/cpu.max"); limit >> quota >> period && period > 0) {
    cores = std::min(cores, ceil_div(quota, period));
  }
  return static_cast<int>(std::max<int64_t>(cores, 1));
}

void share_helper_threads() { helpers_are_shared = true; }

class ThreadPool::Crew {
 public:
  explicit Crew(int threads) {
    if (helpers_are_shared)
      shared_ = &SpareHelperThreads::of_size(threads);
    else
      own_.emplace(threads);
  }

  void run(int64_t count, const HelperThreads::Task& task) {
    own_ ? own_->run(count, task) : shared_->run(count, task);
  }

 private:
  std::optional<HelperThreads> own_;
  SpareHelperThreads* shared_ = nullptr;
};

ThreadPool::ThreadPool(int threads)
    : size_(std::max(threads, 1)), crew_(threads > 1 ? std::make_unique<Crew>(threads) : nullptr) {}

ThreadPool::~ThreadPool() = default;

void ThreadPool::for_each(int64_t count, FunctionRef<void(int64_t, int)> task) {
  if (crew_ && count > 1) {
    crew_->run(count, task);
  } else {
    for (int64_t index = 0; index < count; ++index) task(index, 0);
  }
}

}  // namespace tael
