#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/clock.h"

namespace tael {

// W3C trace context. The ids are in hex, and empty where there is none.
struct TraceContext {
  std::string trace_id;
  std::string parent_id;
  bool sampled = false;
  std::string state;  // What the caller's tracing system keeps with a trace. It is passed on.

  // Takes the values of the two headers. One that is not valid counts as absent.
  static TraceContext parse(std::string_view traceparent, std::string_view tracestate);
};

// A request as a span, with a child for each stage. It holds none of the request's data.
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

  int64_t spans() const { return 1 + std::ssize(stages); }
};

// Sixteen random hex digits. A trace's id is two of these.
std::string new_span_id();

}  // namespace tael
