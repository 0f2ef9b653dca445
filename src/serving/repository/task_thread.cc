#include "serving/repository/task_thread.h"

namespace tael::serving {

TaskThread::TaskThread() : thread_([this] { run(); }) {}

TaskThread::~TaskThread() {
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
    wake_.notify_one();
  }
  thread_.join();
}

void TaskThread::post(std::function<void()> task) {
  const std::lock_guard lock(mutex_);
  tasks_.push_back(std::move(task));
  wake_.notify_one();
}

void TaskThread::repeat(Duration interval, std::function<void()> chore) {
  const std::lock_guard lock(mutex_);
  chore_ = std::move(chore);
  interval_ = interval;
  chore_due_ = Clock::now() + interval;
  wake_.notify_one();
}

void TaskThread::run() {
  std::unique_lock lock(mutex_);
  while (!stopping_ || !tasks_.empty()) {
    if (!tasks_.empty()) {
      std::function<void()> task = std::move(tasks_.front());
      tasks_.pop_front();
      lock.unlock();
      task();
      task = nullptr;  // What it holds may post a task as it goes.
      lock.lock();
    } else if (chore_due_ == kNever) {
      wake_.wait(lock);
    } else if (Clock::now() < chore_due_) {
      wake_.wait_until(lock, chore_due_);
    } else {
      const std::function<void()> chore = chore_;
      lock.unlock();
      chore();
      lock.lock();
      chore_due_ = Clock::now() + interval_;
    }
  }
}

}  // namespace tael::serving
