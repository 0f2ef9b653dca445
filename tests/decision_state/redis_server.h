#pragma once

#include <string>

#include <sys/types.h>

namespace tael::test {

// A real redis-server on a free loopback port, which keeps nothing on the disk.
class RedisServer {
 public:
  RedisServer();
  ~RedisServer();
  RedisServer(const RedisServer&) = delete;
  RedisServer& operator=(const RedisServer&) = delete;

  const std::string& url() const { return url_; }

 private:
  pid_t process_ = 0;
  std::string url_;
};

}  // namespace tael::test
