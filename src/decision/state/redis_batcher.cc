#include "decision/state/redis_batcher.h"

#include <algorithm>
#include <condition_variable>
#include <list>

#include "base/error.h"
#include "base/status.h"

namespace tael::decision {
namespace {

// A healthy server answers within this time, even one that syncs every write.
constexpr Duration kLongestWait = std::chrono::milliseconds(3);

}  // namespace

struct RedisBatcher::Batch {
  RedisPipeline commands;
  std::list<std::condition_variable> callers;  // One each, so that the sender can be woken alone.
  std::condition_variable* sender = nullptr;
  TimePoint deadline;  // The sender's.
  TimePoint leaves_by = kNever;

  bool is_done = false;
  std::vector<RedisReply> replies;
  Status status;
};

std::optional<std::vector<RedisReply>> RedisBatcher::call(const RedisPipeline& commands,
                                                          TimePoint deadline) {
  const TimePoint now = Clock::now();
  std::unique_lock lock(mutex_);
  if (gathering_ == nullptr) gathering_ = std::make_shared<Batch>();
  const std::shared_ptr<Batch> batch = gathering_;
  const size_t first = batch->commands.size();
  batch->commands.add(commands);
  std::condition_variable& own = batch->callers.emplace_back();
  if (batch->sender == nullptr || deadline > batch->deadline) {
    batch->sender = &own;
    batch->deadline = deadline;
  }
  const TimePoint leave_by = now + std::min(kLongestWait, (deadline - now) / 4);
  if (leave_by < batch->leaves_by) {
    batch->leaves_by = leave_by;
    batch->sender->notify_one();
  }

  while (batch->sender == &own && !batch->is_done) {
    if (round_trips_ == 0 || Clock::now() >= batch->leaves_by)
      send(*batch, lock);
    else
      own.wait_until(lock, TimePoint(batch->leaves_by));
  }
  if (!own.wait_until(lock, deadline, [&] { return batch->is_done; })) return std::nullopt;
  lock.unlock();
  if (!batch->status.ok()) throw Error(ErrorCode::Unavailable, batch->status.message);
  const auto replies = std::move_iterator(batch->replies.begin() + first);
  return std::vector(replies, replies + commands.size());
}

void RedisBatcher::send(Batch& batch, std::unique_lock<std::mutex>& lock) {
  gathering_ = nullptr;
  ++round_trips_;
  lock.unlock();
  batch.status = attempt([&] { batch.replies = send_(std::move(batch.commands), batch.deadline); });
  lock.lock();
  --round_trips_;
  batch.is_done = true;
  const std::shared_ptr<Batch> next = gathering_;
  std::condition_variable* next_sender = next != nullptr ? next->sender : nullptr;
  // Those that it wakes need the lock at once.
  lock.unlock();
  for (std::condition_variable& caller : batch.callers) caller.notify_one();
  if (next_sender != nullptr) next_sender->notify_one();
  lock.lock();
}

}  // namespace tael::decision
