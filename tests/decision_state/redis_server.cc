#include "redis_server.h"

#include <csignal>
#include <thread>

#include <spawn.h>
#include <sys/wait.h>

#include "base/error.h"
#include "base/status.h"
#include "decision/state/redis.h"
#include "net/socket.h"

namespace tael::test {

RedisServer::RedisServer() {
  const std::string port = std::to_string(
      net::Address::local_end_of(net::listen_on(net::Address::resolve("127.0.0.1", 0))).port());
  url_ = "redis://127.0.0.1:" + port;
  const char* words[] = {"redis-server", "--bind", "127.0.0.1", "--port",    port.c_str(),
                         "--save",       "",       "--logfile", "/dev/null", nullptr};
  if (posix_spawnp(&process_, words[0], nullptr, nullptr, const_cast<char**>(words), environ) != 0)
    fail(ErrorCode::NotFound, "there is no redis-server: install requirements/debian-test.txt");
  decision::Redis redis({url_});
  const TimePoint give_up = Clock::now() + std::chrono::minutes(1);
  while (!attempt([&] { redis.call_one({"PING"}); }).ok() && Clock::now() < give_up)
    std::this_thread::sleep_for(std::chrono::milliseconds(5));
}

RedisServer::~RedisServer() {
  kill(process_, SIGKILL);
  waitpid(process_, nullptr, 0);
}

}  // namespace tael::test
