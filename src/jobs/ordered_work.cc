#include "jobs/ordered_work.h"

#include <condition_variable>
#include <cstdint>
#include <exception>
#include <mutex>
#include <thread>
#include <vector>

namespace tael {
namespace {

std::exception_ptr attempt(FunctionRef<void()> step) {
  try {
    step();
    return nullptr;
  } catch (...) {
    return std::current_exception();
  }
}

class OrderedRun {
 public:
  void serve(OrderedWorker& worker) {
    while (true) {
      std::unique_lock taking(take_mutex_);
      if (ended_) return;
      bool has_job = false;
      std::exception_ptr error = attempt([&] { has_job = worker.take(); });
      ended_ = !has_job;
      const int64_t ticket = next_ticket_++;
      taking.unlock();

      if (has_job) error = attempt([&] { worker.work(); });

      std::unique_lock delivering(turn_mutex_);
      turn_changed_.wait(delivering, [&] { return turn_ == ticket || error_; });
      if (error_) return;
      error_ = has_job && !error ? attempt([&] { worker.deliver(); }) : error;
      ++turn_;
      turn_changed_.notify_all();
      if (error_) return;
    }
  }

  // Once every worker has returned.
  void rethrow() const {
    if (error_) std::rethrow_exception(error_);
  }

 private:
  std::mutex take_mutex_;
  int64_t next_ticket_ = 0;
  bool ended_ = false;

  std::mutex turn_mutex_;
  std::condition_variable turn_changed_;
  int64_t turn_ = 0;
  std::exception_ptr error_;
};

}  // namespace

void run_in_order(int workers, FunctionRef<OrderedWorker&(int index)> worker_at) {
  OrderedRun run;
  {
    std::vector<std::jthread> threads;
    threads.reserve(workers);
    for (int index = 1; index < workers; ++index)
      threads.emplace_back([&run, &worker = worker_at(index)] { run.serve(worker); });
    run.serve(worker_at(0));
  }
  run.rethrow();
}

}  // namespace tael
