#include "service/tracer.h"

#include <random>

#include "base/error.h"
#include "base/hex.h"
#include "base/status.h"
#include "base/version.h"
#include "json/writer.h"
#include "telemetry/log.h"

namespace tael::server {
namespace {

using namespace std::chrono_literals;

constexpr size_t kMostWaiting = 4096;
constexpr Duration kSendEvery = 500ms;
constexpr Duration kPatience = 3s;

// From OpenTelemetry's protocol.
constexpr int kInternalSpan = 1;
constexpr int kServerSpan = 2;
constexpr int kErrorStatus = 2;

bool is_id(std::string_view text, size_t digits) {
  return text.size() == digits && is_lower_hex(text) && text.find_first_not_of('0') != text.npos;
}

std::string new_span_id() {
  thread_local std::mt19937_64 random(std::random_device{}() * 0x1'0000'0001U ^
                                      std::random_device{}());
  return fmt::format("{:016x}", random() | 1);
}

void write_attribute(JsonWriter& json, std::string_view key, std::string_view value) {
  json.begin_object().member("key", key).key("value").begin_object();
  json.member("stringValue", value).end_object().end_object();
}

void write_spans(JsonWriter& json, const Trace& trace, Duration to_epoch) {
  const auto begin_span = [&](const Trace::Stage& stage, int kind, const std::string& id,
                              const std::string& parent) {
    const auto since_epoch = [&](TimePoint time) {
      return std::to_string((time.time_since_epoch() + to_epoch).count());
    };
    json.begin_object().member("traceId", trace.context.trace_id).member("spanId", id);
    if (!parent.empty()) json.member("parentSpanId", parent);
    json.member("name", stage.name).member("kind", kind);
    json.member("startTimeUnixNano", since_epoch(stage.start));
    json.member("endTimeUnixNano", since_epoch(stage.end));
  };
  const std::string root = new_span_id();
  begin_span(trace.whole, kServerSpan, root, trace.context.parent_id);
  json.key("attributes").begin_array();
  for (const auto& [key, value] : trace.attributes) write_attribute(json, key, value);
  json.end_array();
  if (trace.failed) json.key("status").begin_object().member("code", kErrorStatus).end_object();
  json.end_object();
  for (const Trace::Stage& stage : trace.stages) {
    begin_span(stage, kInternalSpan, new_span_id(), root);
    json.end_object();
  }
}

std::string to_otlp(const std::vector<Trace>& traces, const std::string& service_name) {
  const Duration to_epoch =
      std::chrono::system_clock::now().time_since_epoch() - Clock::now().time_since_epoch();
  std::string body;
  JsonWriter json(body);
  json.begin_object().key("resourceSpans").begin_array().begin_object();
  json.key("resource").begin_object().key("attributes").begin_array();
  write_attribute(json, "service.name", service_name);
  write_attribute(json, "service.version", version());
  json.end_array().end_object().key("scopeSpans").begin_array().begin_object();
  json.key("scope").begin_object().member("name", "tael").end_object().key("spans").begin_array();
  for (const Trace& trace : traces) write_spans(json, trace, to_epoch);
  json.end_array().end_object().end_array().end_object().end_array().end_object();
  return body;
}

}  // namespace

TraceContext TraceContext::parse(std::string_view traceparent) {
  const std::string_view format = net::take_item(traceparent, '-');
  const std::string_view trace = net::take_item(traceparent, '-');
  const std::string_view parent = net::take_item(traceparent, '-');
  const std::string_view flags = net::take_item(traceparent, '-');
  const auto is_byte = [](std::string_view text) { return text.size() == 2 && is_lower_hex(text); };
  if (!is_byte(format) || format == "ff" || (format == "00" && !traceparent.empty()) ||
      !is_id(trace, 32) || !is_id(parent, 16) || !is_byte(flags))
    return {};
  return {std::string(trace), std::string(parent), kHexDigits.find(flags[1]) % 2 == 1};
}

Tracer::Tracer(TraceOptions options) : options_(std::move(options)) {
  if (options_.url.empty()) return;
  url_ = net::Url::parse(options_.url);
  if (url_.path.size() <= 1) url_.path = "/v1/traces";
  if (url_.secure) tls_ = net::TlsContext::for_client({});
  thread_.emplace().repeat(kSendEvery, [this] { send(); });
}

Tracer::~Tracer() {
  if (thread_) thread_->post([this] { send(); });
}

TraceContext Tracer::begin(std::string_view traceparent) {
  TraceContext context = traceparent.empty() ? TraceContext() : TraceContext::parse(traceparent);
  if (!thread_)
    context.sampled = false;
  else if (context.trace_id.empty() && options_.rate > 0 && unparented_++ % options_.rate == 0)
    context = {new_span_id() + new_span_id(), "", true};
  return context;
}

void Tracer::record(Trace trace) {
  const std::lock_guard lock(mutex_);
  if (waiting_.size() < kMostWaiting)
    waiting_.push_back(std::move(trace));
  else
    ++dropped_;
}

void Tracer::send() {
  std::vector<Trace> traces;
  {
    const std::lock_guard lock(mutex_);
    traces.swap(waiting_);
  }
  if (traces.empty()) return;
  const Status sent = attempt([&] {
    const std::string headers[] = {"Content-Type: application/json"};
    const std::string request =
        net::format_request("POST", url_, headers, to_otlp(traces, options_.service_name));
    const int status = net::fetch(url_, tls_ ? &*tls_ : nullptr, request, kPatience).status;
    if (status / 100 != 2) fail(ErrorCode::Unavailable, "the collector answered {}", status);
  });
  if (!sent.ok()) dropped_ += traces.size();
  if (!sent.ok() && !failing_)
    log(LogLevel::Warning, "cannot send traces", {{"error", sent.message}});
  failing_ = !sent.ok();
}

}  // namespace tael::server
