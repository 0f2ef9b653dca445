#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <string>

#include "loadgen/latencies.h"
#include "loadgen/target.h"

// This folder is `tael load`, which measures a server's latency at a given rate. A client that
// waits for each answer before it sends the next slows down with the server, and so misses just the
// requests that would have suffered. A trial therefore fixes beforehand when each request is due,
// and counts its latency from then. The requests are made from a table or a recording (requests.h),
// and a search repeats trials to find the highest rate that meets a goal (search.h).

namespace tael::loadgen {

struct Load {
  // Requests a second, whatever the server does. With zero, each connection sends its next request
  // when the last is answered.
  double rate = 0;
  int64_t burst = 1;     // Requests that are due together.
  bool poisson = false;  // The gaps are random rather than even.
  Duration length = std::chrono::seconds(10);
  int connections = 1;              // At most. Some are opened only if they are needed.
  Duration goal = Duration::max();  // Answers within it are counted.
};

struct Outcome {
  int64_t requests = 0;
  std::map<std::string, int64_t> failures;  // By HTTP status, or by what went wrong.
  int64_t within_goal = 0;
  Duration elapsed{};
  // Of those answered with 200, from when each was due. A request that had to wait for a connection
  // or for this program is charged the wait.
  Latencies latencies;

  double answered_each_second() const { return latencies.count() / to_seconds(elapsed); }
};

// Goes round the requests on this thread, and returns when every one that fell due has ended.
Outcome run_trial(const Target& target, std::span<const std::string> requests, const Load& load);

}  // namespace tael::loadgen
