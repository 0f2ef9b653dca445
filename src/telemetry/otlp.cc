#include "telemetry/otlp.h"

#include "base/error.h"
#include "base/status.h"
#include "base/version.h"
#include "json/document.h"
#include "json/writer.h"
#include "net/http_client.h"

namespace tael {
namespace {

constexpr Duration kPatience = std::chrono::seconds(3);

// From OpenTelemetry's protocol.
constexpr int kInternalSpan = 1;
constexpr int kServerSpan = 2;
constexpr int kErrorStatus = 2;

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
    if (!trace.context.state.empty()) json.member("traceState", trace.context.state);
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

std::string to_otlp(std::span<const Trace> traces, const std::string& service_name) {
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

// A collector may answer with no body, or with one that is not JSON. It has then rejected nothing.
int64_t count_rejected_spans(const std::string& answer) {
  int64_t count = 0;
  attempt([&] {
    JsonDocument document;
    const JsonValue* partial =
        document.parse(answer).as_object("the answer").find("partialSuccess");
    const JsonValue* spans =
        partial != nullptr ? partial->as_object("partialSuccess").find("rejectedSpans") : nullptr;
    if (spans == nullptr) return;
    // Protobuf's JSON gives a 64-bit number as a string, or as a number.
    count = net::parse_count(spans->text()).value_or(0);
  });
  return count;
}

}  // namespace

OtlpClient::OtlpClient(const std::string& url, std::string service_name)
    : url_(net::Url::parse_http(url)), service_name_(std::move(service_name)) {
  if (url_.path.size() <= 1) url_.path = "/v1/traces";
  if (url_.is_https()) tls_ = net::TlsContext::for_client({});
}

std::string OtlpClient::encode(std::span<const Trace> traces) const {
  const std::string headers[] = {"Content-Type: application/json"};
  return net::format_request("POST", url_, headers, to_otlp(traces, service_name_));
}

OtlpClient::Outcome OtlpClient::send(const std::string& request) const {
  net::HttpMessage answer;
  const Status reached =
      attempt([&] { answer = net::fetch(url_, tls_ ? &*tls_ : nullptr, request, kPatience); });
  if (!reached.ok()) return {.problem = reached.message, .may_retry = true};
  const int status = answer.status;
  if (status / 100 == 2) return {.rejected_spans = count_rejected_spans(answer.body)};
  return {.problem = fmt::format("the collector answered {}", status),
          .may_retry = status == 429 || (status >= 502 && status <= 504),
          .retry_after = from_seconds(net::parse_count(answer.headers["retry-after"]).value_or(0))};
}

}  // namespace tael
