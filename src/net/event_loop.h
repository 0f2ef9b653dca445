#pragma once

#include <cstdint>
#include <functional>
#include <mutex>
#include <span>
#include <vector>

#include "base/clock.h"
#include "net/descriptor.h"

namespace tael::net {

class Watcher {
 public:
  virtual ~Watcher() = default;
  // Takes epoll's events, and must not throw.
  virtual void on_ready(uint32_t events) = 0;
};

// One thread's epoll loop. It is level-triggered, so a small request costs one read and one write,
// and no read that finds nothing. Only post() may be called from other threads.
class EventLoop final : private Watcher {
 public:
  EventLoop();

  // A descriptor of slow priority never wakes the thread. All of them are served together, within
  // kSlowDelay, and if possible when something else has woken it.
  enum class Priority { Prompt, Slow };
  static constexpr std::chrono::milliseconds kSlowDelay{7};

  // A watcher that is forgotten may still get the events of this round, so let a posted task
  // destroy it.
  void watch(const Descriptor& descriptor, uint32_t events, Watcher& watcher,
             Priority priority = Priority::Prompt);
  void change(const Descriptor& descriptor, uint32_t events, Watcher& watcher,
              Priority priority = Priority::Prompt);
  void forget(const Descriptor& descriptor, Priority priority = Priority::Prompt);

  // Runs the task on the loop's thread, after this round's events.
  void post(std::function<void()> task);

  void run();
  void stop() { stopped_ = true; }

  // Is told how long, in sum, a round's ready descriptors waited for each other. Set it before
  // run().
  std::function<void(Duration waited, TimePoint now)> on_waiting;

  // When this round began.
  TimePoint time() const { return time_; }

  // For a watcher to read into. It is theirs until they return.
  std::span<char> scratch() { return scratch_; }

 private:
  void on_ready(uint32_t events) override;
  void control(int operation, const Descriptor& descriptor, uint32_t events, Watcher* watcher,
               Priority priority);
  const Descriptor& epoll_of(Priority priority) const {
    return priority == Priority::Slow ? slow_epoll_ : epoll_;
  }
  void serve(Priority priority, int milliseconds);
  void run_tasks();

  Descriptor epoll_;
  Descriptor slow_epoll_;
  int slow_count_ = 0;
  TimePoint slow_due_;
  Descriptor bell_;
  TimePoint time_ = Clock::now();
  std::vector<char> scratch_;
  bool rung_ = false;
  bool stopped_ = false;
  std::vector<std::function<void()>> running_;

  std::mutex mutex_;
  std::vector<std::function<void()>> posted_;
};

// Calls a function on a loop's thread, once for each time that it is set.
class Timer final : private Watcher {
 public:
  Timer(EventLoop& loop, std::function<void()> on_time);

  void set(TimePoint time);

 private:
  void on_ready(uint32_t events) override;

  Descriptor timer_;
  std::function<void()> on_time_;
};

}  // namespace tael::net
