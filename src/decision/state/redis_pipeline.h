#pragma once

#include <string>
#include <vector>

#include "base/function_ref.h"
#include "decision/state/redis.h"

namespace tael::decision {

// Commands as they go on the wire, to be sent in one write.
class RedisPipeline {
 public:
  void add(const RedisCommand& command);
  void add(const RedisPipeline& others);

  size_t size() const { return is_transaction_.size(); }
  const std::string& bytes() const { return bytes_; }

  // One reply for each command, from those that `next` reads. A transaction has several on the
  // wire.
  std::vector<RedisReply> collect(FunctionRef<RedisReply()> next) const;

 private:
  std::string bytes_;
  std::vector<bool> is_transaction_;  // By command.
};

}  // namespace tael::decision
