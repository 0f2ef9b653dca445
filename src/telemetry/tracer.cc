#include "telemetry/tracer.h"

#include <algorithm>
#include <random>
#include <utility>

#include "base/arithmetic.h"
#include "telemetry/log.h"
#include "telemetry/otlp.h"

namespace tael {
namespace {

constexpr size_t kMostWaiting = 4096;
constexpr Duration kSendEvery = std::chrono::milliseconds(500);
constexpr Duration kLongestRetrying = std::chrono::minutes(1);

// From half of it to all, so that replicas which failed together do not retry together.
Duration with_jitter(Duration wait) {
  std::random_device random;
  return Duration(std::uniform_int_distribution(wait.count() / 2, wait.count())(random));
}

}  // namespace

Tracer::Tracer(const TraceOptions& options) : rate_(options.rate) {
  if (options.url.empty()) return;
  collector_ = std::make_unique<OtlpClient>(options.url, options.service_name);
  thread_ = std::jthread([this] { run(); });
}

Tracer::~Tracer() {
  const std::lock_guard lock(mutex_);
  stopping_ = true;
  stopped_.notify_one();
}

TraceContext Tracer::begin(TraceContext callers) {
  if (collector_ == nullptr)
    callers.sampled = false;
  else if (callers.trace_id.empty() && rate_ > 0 && unparented_++ % rate_ == 0)
    return {new_span_id() + new_span_id(), "", true};
  return callers;
}

void Tracer::record(Trace trace) {
  const std::lock_guard lock(mutex_);
  if (waiting_.size() < kMostWaiting) return waiting_.push_back(std::move(trace));
  ++dropped_traces_;
  dropped_spans_ += trace.spans();
}

bool Tracer::pause(Duration duration) {
  std::unique_lock lock(mutex_);
  return !stopped_.wait_for(lock, duration, [&] { return stopping_; });
}

void Tracer::run() {
  for (bool goes_on = true; goes_on;) {
    goes_on = pause(kSendEvery);
    std::unique_lock lock(mutex_);
    const std::vector<Trace> traces = std::exchange(waiting_, {});
    lock.unlock();
    if (!traces.empty()) deliver(traces);
  }
}

void Tracer::deliver(const std::vector<Trace>& traces) {
  const std::string request = collector_->encode(traces);
  const TimePoint gives_up = Clock::now() + kLongestRetrying;
  OtlpClient::Outcome outcome;
  for (Duration backoff = kSendEvery;; backoff *= 2) {
    outcome = collector_->send(request);
    if (outcome.rejected_spans > 0) outcome.problem = "the collector rejected some spans";
    if (!std::exchange(failing_, !outcome.problem.empty()) && failing_)
      log(LogLevel::Warning, "cannot send traces", {{"error", outcome.problem}});
    const Duration wait = std::max(outcome.retry_after, with_jitter(backoff));
    if (!outcome.may_retry || Clock::now() + wait > gives_up || !pause(wait)) break;
  }
  if (outcome.problem.empty()) return;

  int64_t spans = 0;
  for (const Trace& trace : traces) spans += trace.spans();
  const int64_t lost = outcome.rejected_spans > 0 ? std::min(outcome.rejected_spans, spans) : spans;
  dropped_spans_ += lost;
  // A collector does not say which spans it rejected, so they count as their share of the traces.
  dropped_traces_ += ceil_div(lost * std::ssize(traces), spans);
}

}  // namespace tael
