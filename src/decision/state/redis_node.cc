#include "decision/state/redis_node.h"

#include <algorithm>
#include <array>
#include <system_error>

#include <hiredis/hiredis.h>
#include <poll.h>

#include "base/error.h"
#include "base/status.h"
#include "net/socket.h"
#include "net/url.h"

namespace tael::decision {
namespace {

constexpr std::string_view kTooSlow = "it did not answer in time";

RedisReply copy_reply(const redisReply& reply) {
  using Kind = RedisReply::Kind;
  if (reply.type == REDIS_REPLY_NIL) return {};
  if (reply.type == REDIS_REPLY_INTEGER) return {.kind = Kind::Integer, .integer = reply.integer};
  if (reply.type != REDIS_REPLY_ARRAY)
    return {reply.type == REDIS_REPLY_ERROR ? Kind::Error : Kind::Text, {reply.str, reply.len}};
  RedisReply array{Kind::Array};
  array.elements.reserve(reply.elements);
  for (size_t i = 0; i < reply.elements; ++i)
    array.elements.push_back(copy_reply(*reply.element[i]));
  return array;
}

// False if the deadline comes first.
bool await_socket(const net::Descriptor& socket, short events, TimePoint deadline) {
  const int64_t left =
      std::max<int64_t>(std::chrono::nanoseconds(deadline - Clock::now()).count(), 0);
  const timespec wait{left / 1'000'000'000, left % 1'000'000'000};
  pollfd wanted{socket.number(), events};
  return ppoll(&wanted, 1, &wait, nullptr) != 0;
}

// Tries the addresses in turn, each for an equal share of the time that is left.
net::Descriptor connect_to_any(std::span<const net::Address> addresses, TimePoint deadline) {
  Status status;
  for (auto left = std::ssize(addresses); const net::Address& address : addresses) {
    const TimePoint now = Clock::now();
    const TimePoint give_up = now + (deadline - now) / left--;
    net::Descriptor socket;
    status = attempt([&] {
      socket = net::connect_to(address);
      int error = ETIMEDOUT;
      socklen_t size = sizeof error;
      if (await_socket(socket, POLLOUT, give_up))
        getsockopt(socket.number(), SOL_SOCKET, SO_ERROR, &error, &size);
      if (error != 0) throw Error(ErrorCode::Unavailable, std::generic_category().message(error));
    });
    if (status.ok()) return socket;
  }
  throw Error(ErrorCode::Unavailable, status.message);
}

// A primary that has been demoted keeps its clients, though its name has moved to the new one.
bool is_from_standby(const RedisReply& reply) {
  return reply.kind == RedisReply::Kind::Error &&
         (reply.text.find("READONLY") != std::string::npos ||
          reply.text.find("MASTERDOWN") != std::string::npos);
}

}  // namespace

// hiredis reads and writes the protocol. Its own sockets have no TLS, and no deadline for a call.
class RedisNode::Connection {
 public:
  bool is_open() const { return transport_.has_value(); }
  void close() { transport_.reset(); }

  void open(RedisNode& node, TimePoint deadline) {
    std::vector<net::Address> addresses = node.lookup_.addresses(deadline);
    std::ranges::rotate(addresses, addresses.begin() + node.first_address_ % addresses.size());
    const RedisAddress& address = node.address_;
    transport_.emplace(connect_to_any(addresses, deadline), address.tls ? &*address.tls : nullptr,
                       node.host_);
    reader_.reset(redisReaderCreate());
    RedisPipeline greeting;
    for (const RedisCommand& each :
         node.is_sentinel_ ? address.sentinel_greeting : address.greeting)
      greeting.add(each);
    send(greeting, deadline);
    for (const RedisReply& reply : receive(greeting, deadline)) {
      // Sentinels often have no password, and one that does refuses the next command.
      if (reply.kind == RedisReply::Kind::Error && !node.is_sentinel_)
        fail(ErrorCode::Unavailable, "{}", reply.text);
    }
  }

  void send(const RedisPipeline& commands, TimePoint deadline) {
    for (std::string_view rest = commands.bytes(); !rest.empty();)
      rest.remove_prefix(settle(transport_->write(rest), deadline));
  }

  std::vector<RedisReply> receive(const RedisPipeline& commands, TimePoint deadline) {
    return commands.collect([&] { return next_reply(deadline); });
  }

 private:
  RedisReply next_reply(TimePoint deadline) {
    while (true) {
      void* reply = nullptr;
      if (redisReaderGetReply(reader_.get(), &reply) != REDIS_OK)
        fail(ErrorCode::Unavailable, "its reply is not in Redis's protocol");
      const std::unique_ptr<void, void (*)(void*)> owner(reply, freeReplyObject);
      if (reply != nullptr) return copy_reply(*static_cast<redisReply*>(reply));
      redisReaderFeed(reader_.get(), room_.data(), settle(transport_->read(room_), deadline));
    }
  }

  // Waits if the socket was not ready. Returns the bytes that it moved.
  size_t settle(net::Transport::Result result, TimePoint deadline) {
    using Result = net::Transport::Result;
    if (result.outcome == Result::Done) return result.bytes;
    if (result.outcome == Result::Ended) fail(ErrorCode::Unavailable, "it closed the connection");
    if (result.outcome == Result::Failed) fail(ErrorCode::Unavailable, "{}", transport_->failure());
    const short events = result.outcome == Result::NeedsRead ? POLLIN : POLLOUT;
    if (!await_socket(transport_->socket(), events, deadline))
      fail(ErrorCode::Unavailable, "{}", kTooSlow);
    return 0;
  }

  std::optional<net::Transport> transport_;
  std::unique_ptr<redisReader, void (*)(redisReader*)> reader_{nullptr, redisReaderFree};
  std::array<char, 32 << 10> room_;
};

RedisNode::RedisNode(const RedisAddress& address, std::string host, int port, bool is_sentinel)
    : address_(address),
      host_(std::move(host)),
      name_(net::Url{.host = host_, .port = port}.authority()),
      is_sentinel_(is_sentinel),
      lookup_(host_, port),
      connections_([] { return std::make_unique<Connection>(); }),
      batcher_([this](RedisPipeline commands, TimePoint deadline) {
        return Exchange(*this, std::move(commands), deadline).replies();
      }) {}

RedisNode::~RedisNode() = default;

RedisReply RedisNode::call(const RedisCommand& command, TimePoint deadline) {
  RedisPipeline alone;
  alone.add(command);
  return std::move(Exchange(*this, std::move(alone), deadline).replies()[0]);
}

std::vector<RedisReply> RedisNode::call_in_batch(const RedisPipeline& commands,
                                                 TimePoint deadline) {
  std::optional<std::vector<RedisReply>> replies = batcher_.call(commands, deadline);
  if (!replies) fail(ErrorCode::Unavailable, "Redis at {}: {}", name_, kTooSlow);
  return std::move(*replies);
}

RedisNode::Exchange::Exchange(RedisNode& node, RedisPipeline commands, TimePoint deadline)
    : node_(node),
      commands_(std::move(commands)),
      deadline_(deadline),
      connection_(node.connections_.borrow()) {
  send();
}

// Replies that nobody has read would go to the connection's next user.
RedisNode::Exchange::~Exchange() {
  if (is_waiting_) connection_->close();
}

void RedisNode::Exchange::send() {
  was_open_ = connection_->is_open();
  failure_ = nullptr;
  try {
    if (!was_open_) connection_->open(node_, deadline_);
    connection_->send(commands_, deadline_);
  } catch (const std::exception&) {
    failure_ = std::current_exception();
  }
}

std::vector<RedisReply> RedisNode::Exchange::replies() {
  // A connection that lay idle may have been closed, as by a restart, or lead to a standby by now,
  // so it earns a second try.
  for (;; send()) {
    try {
      if (failure_) std::rethrow_exception(failure_);
      std::vector<RedisReply> replies = connection_->receive(commands_, deadline_);
      const auto refusal = std::ranges::find_if(replies, is_from_standby);
      is_waiting_ = refusal != replies.end();
      if (!is_waiting_) return replies;
      if (!was_open_) ++node_.first_address_;
      throw Error(ErrorCode::Unavailable, refusal->text);
    } catch (const std::exception& error) {
      connection_->close();
      if (!was_open_ || Clock::now() >= deadline_)
        fail(ErrorCode::Unavailable, "Redis at {}: {}", node_.name_, error.what());
    }
  }
}

}  // namespace tael::decision
