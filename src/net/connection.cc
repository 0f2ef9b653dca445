#include "net/connection.h"

#include <sys/epoll.h>
#include <sys/socket.h>

namespace tael::net {
namespace {

using namespace std::chrono_literals;
using Result = Transport::Result;

constexpr size_t kMostBacklog = 128 << 10;
constexpr size_t kCongestedOutput = 256 << 10;
constexpr Duration kLongestStall = 30s;  // For a peer that reads none of what waits for it.
constexpr Duration kLongestLinger = 2s;

}  // namespace

Connection::Connection(EventLoop& loop, Transport transport)
    : loop_(loop), transport_(std::move(transport)), last_sent_(loop.time()) {}

// Memory may run out anywhere. That costs this connection, and no other.
template <class Work>
void Connection::close_on_exception(Work work) {
  try {
    if (open_) work();
  } catch (const std::exception&) {
    close();
  }
}

void Connection::open(std::function<void()> on_closed) {
  on_closed_ = std::move(on_closed);
  open_ = true;
  events_ = EPOLLIN;
  close_on_exception([&] {
    loop_.watch(transport_.socket(), events_, *this);
    on_open();
    if (!output_.empty()) settle();
  });
}

void Connection::close() {
  if (!std::exchange(open_, false)) return;
  loop_.forget(transport_.socket(), priority_);
  shutdown(transport_.socket().number(), SHUT_RDWR);
  on_close();
  on_closed_();
}

void Connection::close_when_sent() { closing_ = true; }

void Connection::slow_down(TimePoint until) {
  slow_until_ = until;
  close_on_exception([&] { move_to(EventLoop::Priority::Slow); });
}

void Connection::move_to(EventLoop::Priority priority) {
  if (priority == priority_) return;
  loop_.forget(transport_.socket(), std::exchange(priority_, priority));
  loop_.watch(transport_.socket(), events_, *this, priority);
}

bool Connection::is_congested() const { return output_.size() - sent_ >= kCongestedOutput; }

void Connection::check_deadline() {
  close_on_exception([&] {
    if (loop_.time() >= slow_until_) move_to(EventLoop::Priority::Prompt);
    if (output_.empty()) last_sent_ = loop_.time();
    if (loop_.time() - last_sent_ > kLongestStall) return close();
    if (loop_.time() < deadline_ || (closing_ && !lingering_)) return;
    if (lingering_) return close();
    on_deadline();
    settle();
  });
}

void Connection::resume() {
  close_on_exception([&] {
    offer_backlog();
    settle();
  });
}

void Connection::on_ready(uint32_t events) {
  close_on_exception([&] {
    const bool reading = (events_ & EPOLLIN) != 0;
    if (!reading && (events & (EPOLLERR | EPOLLHUP)) != 0) return close();
    // With nothing to send, only a TLS read can have asked to write.
    if (reading && (events != EPOLLOUT || output_.empty())) receive();
    settle();
  });
}

void Connection::receive() {
  const std::span<char> room = loop_.scratch();
  const Result result = transport_.read(room);
  needs_write_ = result.outcome == Result::NeedsWrite;
  if (result.outcome == Result::Failed || (result.outcome == Result::Ended && lingering_))
    return close();
  input_ended_ = result.outcome == Result::Ended;
  if (closing_) return;

  const std::string_view bytes(room.data(), result.bytes);
  if (backlog_.empty() && !bytes.empty()) {
    backlog_ = bytes.substr(on_input(bytes));
  } else if (!bytes.empty() || input_ended_) {
    backlog_ += bytes;
    offer_backlog();
  }
}

void Connection::offer_backlog() {
  if (!closing_) backlog_.erase(0, on_input(backlog_));
  if (backlog_.empty()) clear_and_trim(backlog_);
  if (input_ended_ && open_ && !closing_) on_end_of_input();
}

void Connection::send() {
  while (open_ && sent_ < output_.size()) {
    const Result result = transport_.write(std::string_view(output_).substr(sent_));
    if (result.outcome == Result::Failed || result.outcome == Result::Ended) return close();
    needs_write_ = result.outcome == Result::NeedsWrite;
    if (result.outcome != Result::Done) break;
    sent_ += result.bytes;
    last_sent_ = loop_.time();
  }
  if (sent_ == output_.size()) {
    clear_and_trim(output_);
    sent_ = 0;
  } else if (sent_ > output_.size() / 2) {
    output_.erase(0, std::exchange(sent_, 0));
  }
}

void Connection::settle() {
  while (open_) {
    const bool was_congested = is_congested();
    send();
    if (!open_ || !was_congested || is_congested()) break;
    offer_backlog();
  }
  if (open_ && closing_ && output_.empty() && !lingering_) linger();
  if (!open_) return;

  const bool reads = !input_ended_ && (closing_ || backlog_.size() < kMostBacklog);
  const uint32_t events = (reads ? uint32_t{EPOLLIN} : 0) | (needs_write_ ? uint32_t{EPOLLOUT} : 0);
  if (events != std::exchange(events_, events))
    loop_.change(transport_.socket(), events, *this, priority_);
}

// Closing a socket that has unread input resets it, and the peer may then lose our last words.
void Connection::linger() {
  if (input_ended_) return close();
  transport_.end_writing();
  lingering_ = true;
  deadline_ = loop_.time() + kLongestLinger;
}

}  // namespace tael::net
