#pragma once

#include <functional>
#include <memory>
#include <string>
#include <string_view>

#include "net/event_loop.h"
#include "net/transport.h"

namespace tael::net {

// A connection's bytes, buffered in both directions, for a protocol to build on. It stops reading
// while the protocol or the peer falls behind. It lives in a shared_ptr, and on its loop's thread.
class Connection : public Watcher, public std::enable_shared_from_this<Connection> {
 public:
  // `on_closed` is called once. The connection must outlive the loop's round in which that happens.
  void open(std::function<void()> on_closed);
  void close();
  bool is_open() const { return open_; }

  // Its owner calls this every so often.
  void check_deadline();

  // A server's requests to its connections: finish what has begun and close, or refuse all work.
  virtual void drain() {}
  virtual void turn_away() { close(); }

 protected:
  Connection(EventLoop& loop, Transport transport);

  // For a protocol that speaks first.
  virtual void on_open() {}
  // Returns how many of the bytes it has taken. The rest are offered again with the next ones, or
  // on resume(). Output is sent when it returns.
  virtual size_t on_input(std::string_view bytes) = 0;
  // The peer will send no more, and has been offered all that it sent.
  virtual void on_end_of_input() { close_when_sent(); }
  virtual void on_deadline() { close(); }
  virtual void on_close() {}

  EventLoop& loop() const { return loop_; }
  const Transport& transport() const { return transport_; }

  std::string& output() { return output_; }
  // While this holds, add no more output than is owed. on_input() is called when it ends.
  bool is_congested() const;
  bool is_closing() const { return closing_; }

  // After work outside on_input(): offers the waiting input, even if none, and sends the output.
  void resume();
  // Takes no more input.
  void close_when_sent();
  // Takes the loop's slow priority until about then.
  void slow_down(TimePoint until);
  bool is_slowed() const { return priority_ == EventLoop::Priority::Slow; }
  void set_deadline(TimePoint deadline) { deadline_ = deadline; }

 private:
  void on_ready(uint32_t events) final;
  void receive();
  void offer_backlog();
  void send();
  void settle();
  void linger();
  void move_to(EventLoop::Priority priority);
  template <class Work>
  void close_on_exception(Work work);

  EventLoop& loop_;
  Transport transport_;
  std::function<void()> on_closed_;
  std::string backlog_;
  std::string output_;
  size_t sent_ = 0;  // Of `output_`.
  TimePoint deadline_ = kNever;
  TimePoint last_sent_;
  TimePoint slow_until_;
  EventLoop::Priority priority_ = EventLoop::Priority::Prompt;
  uint32_t events_ = 0;
  bool open_ = false;
  bool input_ended_ = false;
  bool needs_write_ = false;
  bool closing_ = false;
  bool lingering_ = false;
};

// Frees a string's memory if a large message has grown it, and otherwise keeps it for the next.
inline void clear_and_trim(std::string& text) {
  text.clear();
  if (text.capacity() > (64 << 10)) text.shrink_to_fit();
}

}  // namespace tael::net
