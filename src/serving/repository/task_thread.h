#pragma once

#include <condition_variable>
#include <deque>
#include <functional>
#include <mutex>
#include <thread>

#include "base/clock.h"

namespace tael::serving {

// A thread that runs tasks in order, and a chore between them at intervals. Neither may throw.
class TaskThread {
 public:
  TaskThread();
  // Runs the tasks that are left, and those that they post.
  ~TaskThread();

  void post(std::function<void()> task);
  void repeat(Duration interval, std::function<void()> chore);

 private:
  void run();

  std::mutex mutex_;
  std::condition_variable wake_;
  std::deque<std::function<void()>> tasks_;
  std::function<void()> chore_;
  Duration interval_{};
  TimePoint chore_due_ = kNever;
  bool stopping_ = false;
  std::thread thread_;
};

}  // namespace tael::serving
