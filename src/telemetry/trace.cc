#include "telemetry/trace.h"

#include <algorithm>
#include <random>

#include <fmt/core.h>

#include "base/hex.h"
#include "net/headers.h"

namespace tael {
namespace {

bool is_id(std::string_view text, size_t digits) {
  return text.size() == digits && is_lower_hex(text) && text.find_first_not_of('0') != text.npos;
}

bool is_trace_state(std::string_view text) {
  constexpr size_t kLongest = 512;  // What the standard asks every tracer to pass on.
  return text.size() <= kLongest &&
         std::ranges::all_of(text, [](char c) { return c == '\t' || (c >= ' ' && c <= '~'); });
}

}  // namespace

std::string new_span_id() {
  thread_local std::mt19937_64 random(std::random_device{}() * 0x1'0000'0001U ^
                                      std::random_device{}());
  return fmt::format("{:016x}", random() | 1);
}

TraceContext TraceContext::parse(std::string_view traceparent, std::string_view tracestate) {
  const std::string_view format = net::take_item(traceparent, '-');
  const std::string_view trace = net::take_item(traceparent, '-');
  const std::string_view parent = net::take_item(traceparent, '-');
  const std::string_view flags = net::take_item(traceparent, '-');
  const auto is_byte = [](std::string_view text) { return text.size() == 2 && is_lower_hex(text); };
  if (!is_byte(format) || format == "ff" || (format == "00" && !traceparent.empty()) ||
      !is_id(trace, 32) || !is_id(parent, 16) || !is_byte(flags))
    return {};
  return {std::string(trace), std::string(parent), kHexDigits.find(flags[1]) % 2 == 1,
          std::string(is_trace_state(tracestate) ? tracestate : "")};
}

}  // namespace tael
