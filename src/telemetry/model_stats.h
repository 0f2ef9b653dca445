#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <mutex>

#include "base/status.h"
#include "telemetry/histogram.h"

namespace tael {

// The time that one batch took.
struct ComputeTimes {
  Duration input{};  // Gathering its requests.
  Duration infer{};
  Duration output{};  // Handing out the results.

  Duration total() const { return input + infer + output; }
  void operator+=(const ComputeTimes& other);
};

// Why requests failed, in Triton's terms.
enum class FailureReason { Rejected, Cancelled, Backend, Other };

// All that one version of a model has done.
struct ModelCounts {
  struct Batches {
    uint64_t count = 0;
    ComputeTimes times;
  };

  uint64_t rows = 0;
  TimePoint last_request;
  TimeHistogram succeeded;           // From arrival at the model to its answer.
  std::array<uint64_t, 4> failed{};  // By FailureReason.
  Duration failed_time{};
  ComputeTimes compute_times;  // Summed over requests, so a batch counts once for each of its own.
  std::map<int64_t, Batches> batches;  // By rows.
  uint64_t gpu_batches = 0;
  uint64_t values_out_of_range = 0;

  TimeHistogram parse;
  TimeHistogram queue;
  TimeHistogram compute;
  TimeHistogram reply;

  uint64_t failures() const;
  uint64_t executions() const;
};

// Safe to share among threads. One short lock costs less than the dozen atomic additions that it
// stands for, and gives readers figures that agree with each other.
class ModelStats {
 public:
  void record_success(int64_t rows, TimePoint arrived, TimePoint started, TimePoint ended,
                      const ComputeTimes& times);
  void record_failure(Status::Code code, Duration time);
  void record_batch(int64_t rows, const ComputeTimes& times, bool on_gpu, int64_t out_of_range = 0);
  void record_translation(Duration parse, Duration reply);

  ModelCounts snapshot() const;

 private:
  mutable std::mutex mutex_;
  ModelCounts counts_;
};

}  // namespace tael
