#pragma once

#include <atomic>
#include <exception>

#include "decision/state/host_lookup.h"
#include "decision/state/pool.h"
#include "decision/state/redis_address.h"
#include "decision/state/redis_batcher.h"

namespace tael::decision {

// The connections to one server or sentinel. Safe to share among threads.
class RedisNode {
  class Connection;

 public:
  // Commands that have been sent. Having this apart lets a caller wait for several nodes at once.
  class Exchange {
   public:
    // The node must outlive it. It does not throw.
    Exchange(RedisNode& node, RedisPipeline commands, TimePoint deadline);
    ~Exchange();
    Exchange(const Exchange&) = delete;
    Exchange& operator=(const Exchange&) = delete;

    // Throws Unavailable, as it does if the node turns out to be a standby.
    std::vector<RedisReply> replies();

   private:
    void send();

    RedisNode& node_;
    const RedisPipeline commands_;
    const TimePoint deadline_;
    Pool<Connection>::Loan connection_;
    bool was_open_ = false;
    bool is_waiting_ = true;
    std::exception_ptr failure_;
  };

  // The address must outlive it.
  RedisNode(const RedisAddress& address, std::string host, int port, bool is_sentinel);
  ~RedisNode();

  const std::string& host() const { return host_; }
  const std::string& name() const { return name_; }
  RedisReply call(const RedisCommand& command, TimePoint deadline);
  // As an Exchange, but in one round trip with other threads' commands.
  std::vector<RedisReply> call_in_batch(const RedisPipeline& commands, TimePoint deadline);

 private:
  const RedisAddress& address_;
  const std::string host_;
  const std::string name_;
  const bool is_sentinel_;
  HostLookup lookup_;
  std::atomic<size_t> first_address_ = 0;  // It moves on when one turns out to be a standby.
  Pool<Connection> connections_;
  RedisBatcher batcher_;
};

}  // namespace tael::decision
