#include "decision/state/host_lookup.h"

#include <thread>

#include "base/error.h"
#include "base/status.h"

namespace tael::decision {

std::vector<net::Address> HostLookup::addresses(TimePoint deadline) {
  constexpr auto kShortestInterval = std::chrono::milliseconds(100);
  const TimePoint now = Clock::now();
  std::unique_lock lock(mutex_);
  take_answer();
  if (!asking_.valid() && now - asked_at_ > kShortestInterval) {
    std::packaged_task<std::vector<net::Address>()> ask(
        [host = host_, port = port_] { return net::Address::resolve_all(host, port); });
    asking_ = ask.get_future().share();
    asked_at_ = now;
    std::thread(std::move(ask)).detach();  // Nothing can cut it short, so nothing waits for it.
  }
  if (const auto asking = asking_; asking.valid()) {
    // Most of the time is kept for connecting, if there is anything to connect to.
    const TimePoint patience = known_.empty() ? deadline : asked_at_ + (deadline - now) / 4;
    lock.unlock();
    asking.wait_until(patience);
    lock.lock();
    take_answer();
  }
  if (known_.empty()) throw Error(ErrorCode::Unavailable, problem_);
  return known_;
}

void HostLookup::take_answer() {
  if (!asking_.valid() || asking_.wait_for(Duration()) != std::future_status::ready) return;
  if (const Status status = attempt([&] { known_ = asking_.get(); }); !status.ok())
    problem_ = status.message;
  asking_ = {};
}

}  // namespace tael::decision
