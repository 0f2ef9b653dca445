#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/clock.h"
#include "decision/state/host_lookup.h"
#include "decision/state/pool.h"
#include "net/transport.h"

namespace tael::decision {

struct RedisReply {
  enum class Kind : uint8_t { Nil, Text, Integer, Array, Error };

  Kind kind = Kind::Nil;
  std::string text;
  int64_t integer = 0;
  std::vector<RedisReply> elements;
};

using RedisCommand = std::vector<std::string>;

struct RedisOptions {
  std::string url;        // redis://[user:password@]host[:port][/database], or rediss:// for TLS.
  std::string password;   // For a URL that has none.
  std::string authority;  // A PEM file to trust in place of the system's.
};

// A client of Redis or Valkey, which connects when it needs to. Safe to share among threads.
class Redis {
 public:
  // Throws InvalidArgument for a URL that it cannot read.
  explicit Redis(const RedisOptions& options);
  ~Redis();

  // "host:port", which is safe to log.
  const std::string& name() const { return name_; }

  // The URL without its password, which is safe to store.
  const std::string& address() const { return address_; }

  // Sends the commands together, and waits for all their replies, until the deadline or for a
  // second if there is none. Throws Unavailable. They may be sent twice, so they must be safe to
  // repeat.
  std::vector<RedisReply> call(std::span<const RedisCommand> commands, TimePoint deadline = kNever);
  // As call(), but an error in reply throws too.
  RedisReply call_one(const RedisCommand& command, TimePoint deadline = kNever);

 private:
  class Connection;

  std::string host_;
  int port_ = 6379;
  std::string name_;
  std::string address_;
  std::optional<net::TlsContext> tls_;
  std::vector<RedisCommand> greeting_;
  std::optional<HostLookup> lookup_;
  std::atomic<size_t> first_address_ = 0;  // It moves on when one turns out to be a standby.
  Pool<Connection> connections_;
};

}  // namespace tael::decision
