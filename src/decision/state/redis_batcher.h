#pragma once

#include <functional>
#include <memory>
#include <mutex>
#include <optional>

#include "decision/state/redis_pipeline.h"

namespace tael::decision {

// Lets threads share their round trips to one server. Redis spends more on a round trip, in system
// calls and in syncing its file, than on the few commands that a request sends in one.
//
// If no round trip is under way, commands leave at once. Otherwise they gather
// in a batch, which leaves when a round trip ends, or soon in any case. The thread whose deadline
// is the latest sends it, so that none waits past its own, or fails because of another's. Safe to
// share among threads.
class RedisBatcher {
 public:
  using Send = std::function<std::vector<RedisReply>(RedisPipeline commands, TimePoint deadline)>;

  explicit RedisBatcher(Send send) : send_(std::move(send)) {}

  // Throws Unavailable if `send` fails. Nothing if the deadline passes while another thread is
  // sending.
  std::optional<std::vector<RedisReply>> call(const RedisPipeline& commands, TimePoint deadline);

 private:
  struct Batch;

  void send(Batch& batch, std::unique_lock<std::mutex>& lock);

  const Send send_;
  std::mutex mutex_;  // Guards the rest, and the batches.
  std::shared_ptr<Batch> gathering_;
  int round_trips_ = 0;  // That are under way.
};

}  // namespace tael::decision
