#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <span>
#include <string>
#include <vector>

#include "base/clock.h"

namespace tael::decision {

struct RedisReply {
  enum class Kind : uint8_t { Nil, Text, Integer, Array, Error };

  Kind kind = Kind::Nil;
  std::string text;
  int64_t integer = 0;
  std::vector<RedisReply> elements;
};

using RedisCommand = std::vector<std::string>;

// Two commands on one key, as one that runs them with nothing in between. The second may be a
// script. Its reply is the array of both of theirs, or the first error.
RedisCommand in_transaction(RedisCommand first, RedisCommand second);

// Lua that is sent by its digest, and whole only to a server that does not know that yet. It must
// last as long as the process.
class RedisScript {
 public:
  explicit RedisScript(std::string text);

  // In a Cluster, the keys must be of one slot.
  RedisCommand command(std::span<const std::string> keys, RedisCommand arguments) const;
  RedisCommand command(const std::string& key, RedisCommand arguments) const {
    return command(std::span(&key, 1), std::move(arguments));
  }

 private:
  std::string digest_;
};

struct RedisOptions {
  std::string url;          // As redis_address.h describes.
  std::string password;     // For a URL that has none.
  std::string authority;    // A PEM file to trust in place of the system's.
  std::string certificate;  // These two are PEM files, for a server that asks who its client is.
  std::string key;
  std::string sentinel_password;  // If the sentinels' is not the servers'.
};

class RedisNode;
struct RedisAddress;

// A client of Redis or Valkey: of one primary, of the one that sentinels name, or of a Cluster. It
// connects when it needs to. Safe to share among threads.
class Redis {
 public:
  struct Shard {
    std::string tag;    // A key that has this in it lies on the shard.
    std::string slots;  // It changes when the shard gains or loses any.
  };

  // Throws InvalidArgument for a URL that it cannot read.
  explicit Redis(const RedisOptions& options);
  ~Redis();

  // "host:port", or several, which is safe to log.
  const std::string& name() const;
  // The URL without its password, which is safe to store.
  const std::string& address() const;

  // Sends each command to the shard of its key, which is its first argument or a script's first
  // key. It sends them all together, and they may run in any order. It waits for all the replies,
  // until the deadline or for a second if there is none. Throws Unavailable. They may be sent
  // twice, so they must be safe to repeat.
  std::vector<RedisReply> call(std::span<const RedisCommand> commands, TimePoint deadline = kNever);
  // As call(), but an error in reply throws too.
  std::vector<RedisReply> call_all(std::span<const RedisCommand> commands,
                                   TimePoint deadline = kNever);
  RedisReply call_one(const RedisCommand& command, TimePoint deadline = kNever);
  // For commands that have no key.
  std::vector<RedisReply> call_on(const Shard& shard, std::span<const RedisCommand> commands,
                                  TimePoint deadline = kNever);
  // Throws Unavailable if the reply is an error.
  void check(const RedisReply& reply) const;

  // Asks which servers are the primaries now. Calls do so by themselves when one fails or refers
  // them on, but only this notices a primary that has been replaced and does not know it.
  std::vector<Shard> shards(TimePoint deadline = kNever);

 private:
  struct Layout;
  class Call;

  RedisNode& node_at(const std::string& host, int port, bool is_sentinel = false);
  std::shared_ptr<const Layout> layout();
  void refresh(TimePoint deadline);
  // At most ten times a second, and in a part of the time.
  void try_refresh(TimePoint deadline);
  Layout ask_sentinel(RedisNode& sentinel, TimePoint deadline);
  Layout ask_server(RedisNode& server, TimePoint deadline);

  const std::unique_ptr<const RedisAddress> address_;
  std::mutex mutex_;
  std::map<std::string, std::unique_ptr<RedisNode>> nodes_;
  std::vector<RedisNode*> guides_;  // Whom to ask for the layout. The last to answer comes first.
  std::shared_ptr<const Layout> layout_;  // Null until the sentinels have named a primary.
  TimePoint refreshed_;
  bool is_lone_ = false;  // It is known to be one server, so there is nothing to ask.
};

}  // namespace tael::decision
