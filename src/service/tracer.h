#pragma once

#include <atomic>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "net/http_client.h"
#include "serving/repository/task_thread.h"

namespace tael::server {

// W3C trace context. The ids are in hex, and empty where there is none.
struct TraceContext {
  std::string trace_id;
  std::string parent_id;
  bool sampled = false;

  // A header that is not valid counts as absent.
  static TraceContext parse(std::string_view traceparent);
};

// A request as a span, with a child for each stage. It holds nothing that the request sent.
struct Trace {
  struct Stage {
    const char* name;
    TimePoint start;
    TimePoint end;
  };

  TraceContext context;
  Stage whole;
  std::vector<Stage> stages;
  std::vector<std::pair<const char*, std::string>> attributes;
  bool failed = false;
};

struct TraceOptions {
  std::string url;      // Of an OTLP/HTTP collector. Empty sends nothing.
  int64_t rate = 1000;  // Trace one in this many of the requests that bring no context; 0 for none.
  std::string service_name = "tael";
};

// Sends traces to a collector in the background. Those that it cannot keep up with are dropped.
// Safe to share among threads.
class Tracer {
 public:
  explicit Tracer(TraceOptions options);
  // Sends what is left.
  ~Tracer();

  // The caller's context, or a new one, with `sampled` set if its trace should be recorded.
  TraceContext begin(std::string_view traceparent);
  void record(Trace trace);

  uint64_t dropped() const { return dropped_; }

 private:
  void send();

  TraceOptions options_;
  net::Url url_;
  std::optional<net::TlsContext> tls_;
  std::atomic<uint64_t> unparented_ = 0;
  std::atomic<uint64_t> dropped_ = 0;
  bool failing_ = false;  // The thread's own.

  std::mutex mutex_;
  std::vector<Trace> waiting_;
  std::optional<serving::TaskThread> thread_;
};

}  // namespace tael::server
