#include "serving/worker_pool.h"

#include <functional>
#include <latch>
#include <random>

#include <gtest/gtest.h>

namespace tael::serving {
namespace {

using namespace std::chrono_literals;

struct CalledTask : WorkerPool::Task {
  explicit CalledTask(std::function<TimePoint()> its_work) : work(std::move(its_work)) {}
  TimePoint run() override { return work(); }

  std::function<TimePoint()> work;
};

TEST(WorkerPool, StartsThreadsForTasksThatRunAtOnce) {
  constexpr int kTasks = 5;
  WorkerPool pool(kTasks, {});
  std::latch all_are_running(kTasks);
  std::deque<CalledTask> tasks;
  for (int i = 0; i < kTasks; ++i) {
    pool.wake(tasks.emplace_back([&] {
      all_are_running.arrive_and_wait();
      return kNever;
    }));
  }
  all_are_running.wait();
  for (CalledTask& task : tasks) pool.remove(task);
  EXPECT_FALSE(pool.is_short_of_threads());
}

TEST(WorkerPool, TasksTakeTurnsBeyondItsLimit) {
  WorkerPool pool(1, {});
  std::latch busy_has_begun(1);
  std::latch quick_has_run(1);
  std::thread::id threads[2];
  CalledTask busy([&] {
    if (quick_has_run.try_wait()) return kNever;
    threads[0] = std::this_thread::get_id();
    busy_has_begun.count_down();
    while (!pool.is_short_of_threads()) std::this_thread::yield();
    return Clock::now();
  });
  CalledTask quick([&] {
    threads[1] = std::this_thread::get_id();
    quick_has_run.count_down();
    return kNever;
  });
  pool.wake(busy);
  busy_has_begun.wait();
  pool.wake(quick);
  quick_has_run.wait();
  pool.remove(busy);
  pool.remove(quick);
  EXPECT_EQ(threads[0], threads[1]);
}

TEST(WorkerPool, RunsATaskWhenItAskedToAndNotBefore) {
  WorkerPool pool(2, {});
  CalledTask distant([] { return Clock::now() + 1h; });
  std::latch has_run_twice(2);
  std::vector<TimePoint> runs;
  CalledTask soon([&] {
    runs.push_back(Clock::now());
    has_run_twice.count_down();
    return runs.size() == 1 ? runs[0] + 5ms : kNever;
  });
  pool.wake(distant);
  pool.wake(soon);
  has_run_twice.wait();
  pool.remove(soon);
  pool.remove(distant);
  EXPECT_GE(runs[1] - runs[0], 5ms);
}

TEST(WorkerPool, LosesNoWakeUpAndNeverRunsATaskTwiceAtOnce) {
  struct Counter : WorkerPool::Task {
    TimePoint run() override {
      overlapped = overlapped || is_running.exchange(true);
      const int count = seen = given.load();
      is_running = false;
      seen.notify_all();
      return count % 3 == 0 ? Clock::now() + 1h : kNever;
    }

    std::atomic<int> given = 0;
    std::atomic<int> seen = 0;
    std::atomic<bool> is_running = false;
    std::atomic<bool> overlapped = false;
  };
  WorkerPool pool(3, {});
  std::vector<Counter> counters(8);
  std::minstd_rand random(1);
  for (int round = 0; round < 300; ++round) {
    for (int i = 0; i < 10; ++i) {
      Counter& counter = counters[random() % counters.size()];
      ++counter.given;
      pool.wake(counter);
    }
    for (Counter& counter : counters) {
      for (int seen = counter.seen; seen != counter.given; seen = counter.seen)
        counter.seen.wait(seen);
    }
  }
  for (Counter& counter : counters) {
    pool.remove(counter);
    EXPECT_FALSE(counter.overlapped);
  }
}

}  // namespace
}  // namespace tael::serving
