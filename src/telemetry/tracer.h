#pragma once

#include <atomic>
#include <condition_variable>
#include <memory>
#include <mutex>
#include <string>
#include <thread>
#include <vector>

#include "telemetry/trace.h"

namespace tael {

class OtlpClient;

struct TraceOptions {
  std::string url;      // Of an OTLP/HTTP collector. Empty sends nothing.
  int64_t rate = 1000;  // Trace one in this many of the requests that bring no context; 0 for none.
  std::string service_name = "tael";
};

// Chooses the requests to trace, and sends their traces to a collector in the background. While
// the collector is busy or away, a bounded number wait, and the rest are dropped and counted. No
// request ever waits for it. Safe to share among threads.
class Tracer {
 public:
  explicit Tracer(const TraceOptions& options);
  // Tries once to send what is left.
  ~Tracer();

  // The caller's context, or a new one, with `sampled` set if its trace should be recorded.
  TraceContext begin(TraceContext callers);
  void record(Trace trace);

  uint64_t dropped_traces() const { return dropped_traces_; }
  uint64_t dropped_spans() const { return dropped_spans_; }

 private:
  void run();
  void deliver(const std::vector<Trace>& traces);
  // False, at once, if the tracer is stopping.
  bool pause(Duration duration);

  const int64_t rate_;
  std::unique_ptr<const OtlpClient> collector_;  // Null if there is none.
  std::atomic<uint64_t> unparented_ = 0;
  std::atomic<uint64_t> dropped_traces_ = 0;
  std::atomic<uint64_t> dropped_spans_ = 0;
  bool failing_ = false;  // The thread's own.

  std::mutex mutex_;  // Guards the next two.
  std::vector<Trace> waiting_;
  bool stopping_ = false;
  std::condition_variable stopped_;
  std::jthread thread_;
};

}  // namespace tael
