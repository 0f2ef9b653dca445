#pragma once

#include <future>
#include <mutex>
#include <string>
#include <vector>

#include "base/clock.h"
#include "net/socket.h"

namespace tael::decision {

// Finds a host's addresses for callers that have deadlines. The system's resolver has none, and may
// take many seconds, so it runs on a thread of its own. Safe to share among threads.
class HostLookup {
 public:
  HostLookup(std::string host, int port) : host_(std::move(host)), port_(port) {}

  // It asks again, as the name may have moved, and falls back on the last answer if the resolver is
  // slow or fails. Throws if there has never been one.
  std::vector<net::Address> addresses(TimePoint deadline);

 private:
  void take_answer();

  const std::string host_;
  const int port_;
  std::mutex mutex_;
  std::shared_future<std::vector<net::Address>> asking_;
  TimePoint asked_at_;
  std::vector<net::Address> known_;
  std::string problem_ = "its name was not resolved in time";
};

}  // namespace tael::decision
