#pragma once

#include <optional>
#include <string>
#include <vector>

#include "decision/state/redis.h"
#include "net/transport.h"

namespace tael::decision {

// What a URL of Redis says. The scheme may be valkey for redis, and has a last s for TLS.
//
//   redis://[USER:PASSWORD@]HOST[:PORT][/DATABASE]             one primary
//   redis://[USER:PASSWORD@]HOST[:PORT][,HOST[:PORT]...]       any nodes of a Cluster
//   redis+sentinel://[USER:PASSWORD@]HOST[:PORT][,...]/NAME[/DATABASE]
struct RedisAddress {
  // Throws InvalidArgument. The message never quotes the URL, which may hold a password.
  explicit RedisAddress(const RedisOptions& options);

  std::vector<std::pair<std::string, int>> hosts;
  std::string primary;  // What the sentinels call it. Empty without them.
  std::optional<net::TlsContext> tls;
  std::vector<RedisCommand> greeting;
  std::vector<RedisCommand> sentinel_greeting;

  std::string name;
  std::string without_password;
};

}  // namespace tael::decision
