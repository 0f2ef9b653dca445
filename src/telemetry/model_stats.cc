#include "telemetry/model_stats.h"

#include <numeric>

namespace tael {
namespace {

FailureReason reason_of(Status::Code code) {
  switch (code) {
    case Status::Unavailable:
    case Status::OverQuota: return FailureReason::Rejected;
    case Status::Cancelled: return FailureReason::Cancelled;
    case Status::Internal: return FailureReason::Backend;
    default: return FailureReason::Other;
  }
}

}  // namespace

void ComputeTimes::operator+=(const ComputeTimes& other) {
  input += other.input;
  infer += other.infer;
  output += other.output;
}

uint64_t ModelCounts::failures() const {
  return std::accumulate(failed.begin(), failed.end(), uint64_t{0});
}

uint64_t ModelCounts::executions() const {
  uint64_t count = 0;
  for (const auto& [size, of_size] : batches) count += of_size.count;
  return count;
}

void ModelStats::record_success(int64_t rows, TimePoint arrived, TimePoint started, TimePoint ended,
                                const ComputeTimes& times) {
  const std::lock_guard lock(mutex_);
  counts_.rows += rows;
  counts_.last_request = ended;
  counts_.succeeded.add(ended - arrived);
  counts_.queue.add(started - arrived);
  counts_.compute.add(times.total());
  counts_.compute_times += times;
}

void ModelStats::record_failure(Status::Code code, Duration time) {
  const std::lock_guard lock(mutex_);
  ++counts_.failed[static_cast<size_t>(reason_of(code))];
  counts_.failed_time += time;
}

void ModelStats::record_batch(int64_t rows, const ComputeTimes& times, bool on_gpu,
                              int64_t out_of_range) {
  const std::lock_guard lock(mutex_);
  ModelCounts::Batches& batches = counts_.batches[rows];
  ++batches.count;
  batches.times += times;
  counts_.gpu_batches += on_gpu ? 1 : 0;
  counts_.values_out_of_range += out_of_range;
}

void ModelStats::record_translation(Duration parse, Duration reply) {
  const std::lock_guard lock(mutex_);
  counts_.parse.add(parse);
  counts_.reply.add(reply);
}

ModelCounts ModelStats::snapshot() const {
  const std::lock_guard lock(mutex_);
  return counts_;
}

}  // namespace tael
