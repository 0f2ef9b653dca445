#include "service/decision_workers.h"

namespace tael::service {
namespace {

// Enough for one batch of a large model to fill while another runs.
constexpr int kMostWaiting = 256;

}  // namespace

DecisionWorkers::DecisionWorkers(const serving::Tenancy& tenancy, int count, int64_t most_queued)
    : count_(count), most_queued_(most_queued), queue_(tenancy) {
  for (int i = 0; i < count; ++i) threads_.emplace_back([this] { work_until_stopped(); });
}

DecisionWorkers::~DecisionWorkers() {
  const std::lock_guard lock(mutex_);
  stopping_ = true;
  has_job_.notify_all();
}

bool DecisionWorkers::enqueue(int tenant, Task task) {
  const std::lock_guard lock(mutex_);
  if (queue_.backlog(tenant).count >= most_queued_) return false;
  push(tenant, std::move(task));
  return true;
}

void DecisionWorkers::resume(int tenant, Task task) {
  std::unique_lock lock(mutex_);
  if (!stopping_) return push(tenant, std::move(task));
  lock.unlock();
  task();
}

void DecisionWorkers::push(int tenant, Task task) {
  auto job = std::make_unique<Job>();
  job->terms.tenant = tenant;
  job->run = std::move(task);
  job->serial = ++last_serial_;
  queue_.push(*job.release());
  ++queued_;
  find_thread();
}

void DecisionWorkers::find_thread() {
  if (!may_start_job()) return;
  if (busy_ < std::ssize(threads_))
    has_job_.notify_one();
  else if (!stopping_)
    threads_.emplace_back([this] { work_until_stopped(); });
}

void DecisionWorkers::while_waiting(FunctionRef<void()> part) {
  std::unique_lock lock(mutex_);
  const int counted = waiting_ < kMostWaiting ? 1 : 0;
  waiting_ += counted;
  find_thread();
  lock.unlock();
  part();
  lock.lock();
  waiting_ -= counted;
}

void DecisionWorkers::work_until_stopped() {
  std::unique_lock lock(mutex_);
  while (true) {
    has_job_.wait(lock, [&] { return stopping_ || may_start_job(); });
    if (queue_.empty()) return;
    std::unique_ptr<Job> job;
    queue_.walk(serving::kAnyTier, [&](serving::Ticket& first) {
      job.reset(static_cast<Job*>(&first));
      return serving::FairQueue::Step::Stop;
    });
    queue_.take(*job);
    --queued_;
    ++busy_;
    find_thread();
    lock.unlock();
    job->run();
    job.reset();
    lock.lock();
    --busy_;
  }
}

}  // namespace tael::service
