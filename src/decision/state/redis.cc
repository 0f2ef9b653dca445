#include "decision/state/redis.h"

#include <algorithm>
#include <array>
#include <system_error>

#include <hiredis/hiredis.h>
#include <poll.h>

#include "base/error.h"
#include "base/status.h"
#include "net/headers.h"
#include "net/socket.h"
#include "net/url.h"

namespace tael::decision {
namespace {

RedisReply copy_reply(const redisReply& reply) {
  using Kind = RedisReply::Kind;
  if (reply.type == REDIS_REPLY_NIL) return {};
  if (reply.type == REDIS_REPLY_INTEGER) return {.kind = Kind::Integer, .integer = reply.integer};
  if (reply.type != REDIS_REPLY_ARRAY)
    return {reply.type == REDIS_REPLY_ERROR ? Kind::Error : Kind::Text, {reply.str, reply.len}};
  RedisReply array{Kind::Array};
  for (size_t i = 0; i < reply.elements; ++i)
    array.elements.push_back(copy_reply(*reply.element[i]));
  return array;
}

void append_command(const RedisCommand& command, std::string& bytes) {
  std::vector<const char*> words;
  std::vector<size_t> lengths;
  for (const std::string& word : command) {
    words.push_back(word.data());
    lengths.push_back(word.size());
  }
  char* formatted = nullptr;
  const auto length = redisFormatCommandArgv(&formatted, static_cast<int>(words.size()),
                                             words.data(), lengths.data());
  if (length < 0) throw std::bad_alloc();
  bytes.append(formatted, length);
  redisFreeCommand(formatted);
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
class Redis::Connection {
 public:
  bool is_open() const { return transport_.has_value(); }
  void close() { transport_.reset(); }

  void open(Redis& redis, TimePoint deadline) {
    std::vector<net::Address> addresses = redis.lookup_->addresses(deadline);
    std::ranges::rotate(addresses, addresses.begin() + redis.first_address_ % addresses.size());
    transport_.emplace(connect_to_any(addresses, deadline), redis.tls_ ? &*redis.tls_ : nullptr,
                       redis.host_);
    reader_.reset(redisReaderCreate());
    for (const RedisReply& reply : exchange(redis.greeting_, deadline)) {
      if (reply.kind == RedisReply::Kind::Error) fail(ErrorCode::Unavailable, "{}", reply.text);
    }
  }

  std::vector<RedisReply> exchange(std::span<const RedisCommand> commands, TimePoint deadline) {
    std::string bytes;
    for (const RedisCommand& command : commands) append_command(command, bytes);
    for (std::string_view rest = bytes; !rest.empty();)
      rest.remove_prefix(settle(transport_->write(rest), deadline));

    std::vector<RedisReply> replies;
    while (replies.size() < commands.size()) {
      void* reply = nullptr;
      if (redisReaderGetReply(reader_.get(), &reply) != REDIS_OK)
        fail(ErrorCode::Unavailable, "its reply is not in Redis's protocol");
      const std::unique_ptr<void, void (*)(void*)> owner(reply, freeReplyObject);
      if (reply != nullptr)
        replies.push_back(copy_reply(*static_cast<redisReply*>(reply)));
      else
        redisReaderFeed(reader_.get(), room_.data(), settle(transport_->read(room_), deadline));
    }
    return replies;
  }

 private:
  // Waits if the socket was not ready. Returns the bytes that it moved.
  size_t settle(net::Transport::Result result, TimePoint deadline) {
    using Result = net::Transport::Result;
    if (result.outcome == Result::Done) return result.bytes;
    if (result.outcome == Result::Ended) fail(ErrorCode::Unavailable, "it closed the connection");
    if (result.outcome == Result::Failed) fail(ErrorCode::Unavailable, "{}", transport_->failure());
    const short events = result.outcome == Result::NeedsRead ? POLLIN : POLLOUT;
    if (!await_socket(transport_->socket(), events, deadline))
      fail(ErrorCode::Unavailable, "it did not answer in time");
    return 0;
  }

  std::optional<net::Transport> transport_;
  std::unique_ptr<redisReader, void (*)(redisReader*)> reader_{nullptr, redisReaderFree};
  std::array<char, 32 << 10> room_;
};

Redis::Redis(const RedisOptions& options)
    : connections_([] { return std::make_unique<Connection>(); }) {
  // The message never quotes the URL, which may hold a password.
  const auto expect = [](bool holds) {
    if (holds) return;
    fail(ErrorCode::InvalidArgument,
         "a URL of Redis is redis://[USER:PASSWORD@]HOST[:PORT][/DATABASE], or rediss:// for TLS");
  };
  // People paste a password as it is, with whatever characters it has, so the user's name and the
  // password are taken out before the rest is read as a URL.
  std::string address = options.url;
  std::string user;
  std::string password = options.password;
  if (const size_t at = address.rfind('@'); at != address.npos) {
    const size_t scheme_end = address.find("://");
    const size_t start = scheme_end < at ? scheme_end + 3 : 0;
    const std::string_view login = std::string_view(options.url).substr(start, at - start);
    const size_t colon = login.find(':');
    net::percent_decode(login.substr(0, colon), user);
    if (colon != login.npos) net::percent_decode(login.substr(colon + 1), password);
    address.erase(start, at + 1 - start);
  }
  const std::optional<net::Url> url = net::Url::parse(address, "redis");
  expect(url.has_value());
  if (url->scheme == "rediss" || url->scheme == "valkeys")
    tls_ = net::TlsContext::for_client({.authority = options.authority});
  expect(tls_ || url->scheme == "redis" || url->scheme == "valkey");
  if (!password.empty())
    greeting_.push_back(user.empty() ? RedisCommand{"AUTH", password}
                                     : RedisCommand{"AUTH", user, password});
  if (url->path.size() > 1) {
    const std::string database = url->path.substr(1);
    expect(net::parse_count(database).has_value());
    greeting_.push_back({"SELECT", database});
  }
  host_ = url->host;
  if (url->port != 0) port_ = url->port;
  name_ = net::Url{.host = host_, .port = port_}.authority();
  address_ =
      fmt::format("{}://{}{}{}", url->scheme, user.empty() ? "" : user + "@", name_, url->path);
  lookup_.emplace(host_, port_);
}

Redis::~Redis() = default;

std::vector<RedisReply> Redis::call(std::span<const RedisCommand> commands, TimePoint deadline) {
  if (deadline == kNever) deadline = Clock::now() + std::chrono::seconds(1);
  const Pool<Connection>::Loan connection = connections_.borrow();
  while (true) {
    // One that lay idle may have been closed, as by a restart, or lead to a standby by now, so it
    // earns a second try.
    const bool was_open = connection->is_open();
    try {
      if (!was_open) connection->open(*this, deadline);
      std::vector<RedisReply> replies = connection->exchange(commands, deadline);
      const auto refusal = std::ranges::find_if(replies, is_from_standby);
      if (refusal == replies.end()) return replies;
      if (!was_open) ++first_address_;
      throw Error(ErrorCode::Unavailable, refusal->text);
    } catch (const std::exception& error) {
      connection->close();
      if (!was_open || Clock::now() >= deadline)
        fail(ErrorCode::Unavailable, "Redis at {}: {}", name_, error.what());
    }
  }
}

RedisReply Redis::call_one(const RedisCommand& command, TimePoint deadline) {
  RedisReply reply = std::move(call(std::span(&command, 1), deadline)[0]);
  if (reply.kind == RedisReply::Kind::Error)
    fail(ErrorCode::Unavailable, "Redis at {}: {}", name_, reply.text);
  return reply;
}

}  // namespace tael::decision
