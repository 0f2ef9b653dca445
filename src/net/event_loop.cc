#include "net/event_loop.h"

#include <algorithm>

#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/timerfd.h>

#include "base/file.h"

namespace tael::net {
namespace {

constexpr size_t kScratchSize = 64 << 10;

// Both kinds of descriptor hold a count, and stay readable until it is taken.
bool take_count(const Descriptor& descriptor) {
  uint64_t count = 0;
  return read(descriptor.number(), &count, sizeof count) > 0;
}

}  // namespace

EventLoop::EventLoop()
    : epoll_(epoll_create1(EPOLL_CLOEXEC)),
      slow_epoll_(epoll_create1(EPOLL_CLOEXEC)),
      bell_(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)),
      scratch_(kScratchSize) {
  if (!epoll_ || !slow_epoll_ || !bell_) fail_from_errno("make", "an event loop");
  watch(bell_, EPOLLIN, *this);
}

void EventLoop::control(int operation, const Descriptor& descriptor, uint32_t events,
                        Watcher* watcher, Priority priority) {
  epoll_event event{.events = events, .data = {.ptr = watcher}};
  if (epoll_ctl(epoll_of(priority).number(), operation, descriptor.number(), &event) != 0)
    fail_from_errno("watch", "a socket");
}

void EventLoop::watch(const Descriptor& descriptor, uint32_t events, Watcher& watcher,
                      Priority priority) {
  control(EPOLL_CTL_ADD, descriptor, events, &watcher, priority);
  if (priority == Priority::Slow) ++slow_count_;
}

void EventLoop::change(const Descriptor& descriptor, uint32_t events, Watcher& watcher,
                       Priority priority) {
  control(EPOLL_CTL_MOD, descriptor, events, &watcher, priority);
}

void EventLoop::forget(const Descriptor& descriptor, Priority priority) {
  const int result =
      epoll_ctl(epoll_of(priority).number(), EPOLL_CTL_DEL, descriptor.number(), nullptr);
  if (result == 0 && priority == Priority::Slow) --slow_count_;
}

void EventLoop::post(std::function<void()> task) {
  std::unique_lock lock(mutex_);
  posted_.push_back(std::move(task));
  if (posted_.size() > 1) return;
  // The loop may take this very core, and must then find the lock free. No task, and so none that
  // ends the loop's life, runs before this ring.
  lock.unlock();
  eventfd_write(bell_.number(), 1);
}

void EventLoop::on_ready(uint32_t /*events*/) { rung_ = take_count(bell_); }

void EventLoop::run_tasks() {
  {
    const std::lock_guard lock(mutex_);
    running_.swap(posted_);
  }
  for (const std::function<void()>& task : running_) task();
  running_.clear();
}

void EventLoop::serve(Priority priority, int milliseconds) {
  epoll_event events[256];
  const int count =
      epoll_wait(epoll_of(priority).number(), events, std::size(events), milliseconds);
  time_ = Clock::now();
  for (int i = 0; i < count; ++i)
    static_cast<Watcher*>(events[i].data.ptr)->on_ready(events[i].events);
  if (count > 1 && on_waiting) {
    const TimePoint now = Clock::now();
    on_waiting((now - time_) * (count - 1) / 2, now);
  }
  if (priority == Priority::Slow && count < std::ssize(events)) slow_due_ = time_ + kSlowDelay;
}

void EventLoop::run() {
  using std::chrono::milliseconds;
  stopped_ = false;
  while (!stopped_) {
    const milliseconds left = std::chrono::ceil<milliseconds>(std::max(slow_due_, time_) - time_);
    serve(Priority::Prompt, slow_count_ > 0 ? static_cast<int>(left.count()) : -1);
    if (std::exchange(rung_, false)) run_tasks();
    if (slow_count_ > 0 && time_ + kSlowDelay / 3 >= slow_due_) serve(Priority::Slow, 0);
  }
}

Timer::Timer(EventLoop& loop, std::function<void()> on_time)
    : timer_(timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK)),
      on_time_(std::move(on_time)) {
  if (!timer_) fail_from_errno("make", "a timer");
  loop.watch(timer_, EPOLLIN, *this);
}

void Timer::set(TimePoint time) {
  constexpr int64_t kSecond = 1'000'000'000;
  const int64_t nanoseconds = std::max<int64_t>(time.time_since_epoch().count(), 1);
  const itimerspec when{.it_value = {nanoseconds / kSecond, nanoseconds % kSecond}};
  timerfd_settime(timer_.number(), TFD_TIMER_ABSTIME, &when, nullptr);
}

void Timer::on_ready(uint32_t /*events*/) {
  if (take_count(timer_)) on_time_();
}

}  // namespace tael::net
