#include "jobs/latency.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <numeric>

#include "base/arithmetic.h"
#include "base/clock.h"
#include "base/function_ref.h"

namespace tael {
namespace {

constexpr size_t kLeastCalls = 5;
constexpr size_t kMostCalls = 4'000'000;

// The part of the tensor that one call takes: `batch` rows, or as many as the model fixes.
Shape shape_of_call(const TensorType& type, const Tensor& tensor, int64_t batch) {
  Shape shape = tensor.shape();
  if (shape.rank() == 0 || type.dims.empty()) return shape;
  if (type.dims[0].mentions(kBatchSymbol)) shape[0] = batch;
  if (type.dims[0].is_constant() && shape[0] > type.dims[0].constant())
    shape[0] = type.dims[0].constant();
  return shape;
}

void expect_no_failed_row(const Engine& engine, const Results& results) {
  if (results.failed_rows == 0) return;
  fail(ErrorCode::InvalidArgument, "a row fails, so its time would mislead: {}",
       engine.describe(std::ranges::min(results.faults)));
}

Latency time_each_call(FunctionRef<void(std::span<const TensorView>)> call, RowPool& rows,
                       const Pace& pace) {
  std::vector<float> micros;
  micros.reserve(kMostCalls);
  const auto time_calls = [&](Duration limit, size_t least_calls) {
    micros.clear();
    const TimePoint first = Clock::now();
    for (TimePoint start = first, end = first;
         micros.size() < least_calls || (end - first < limit && micros.size() < kMostCalls);) {
      const std::span<const TensorView> inputs = rows.next();
      const TimePoint due = start + pace.interval;
      do {
        start = Clock::now();
      } while (start < due);
      call(inputs);
      end = Clock::now();
      micros.push_back(std::chrono::duration<float, std::micro>(end - start).count());
    }
  };
  call(rows.next());  // It may compile, which must not use up the warming.
  time_calls(from_seconds(pace.seconds / 10), 1);
  time_calls(from_seconds(pace.seconds), kLeastCalls);

  std::ranges::sort(micros);
  const auto calls = static_cast<double>(micros.size());
  const auto quantile = [&](double share) {
    const double micro = micros[static_cast<size_t>(std::ceil(share * calls)) - 1];
    return std::round(micro * 1000) / 1000;  // The clock counts nanoseconds.
  };
  return {.calls = std::ssize(micros),
          .mean_us = std::accumulate(micros.begin(), micros.end(), 0.0) / calls,
          .p50_us = quantile(0.5),
          .p99_us = quantile(0.99),
          .p999_us = quantile(0.999)};
}

}  // namespace

RowPool::RowPool(const Engine& engine, std::span<const Tensor> inputs, int64_t batch) {
  const Graph& graph = engine.graph();
  for (size_t i = 0; i < inputs.size(); ++i) {
    const Buffer& given = inputs[i].buffer();
    const auto size = static_cast<size_t>(byte_size(inputs[i].dtype(), inputs[i].shape()));
    const Shape shape = shape_of_call(graph.type(graph.inputs[i].value), inputs[i], batch);
    const auto call_bytes = static_cast<size_t>(byte_size(inputs[i].dtype(), shape));
    if (size == 0 || call_bytes == 0)
      fail(ErrorCode::InvalidArgument, "the input '{}' is empty", graph.inputs[i].name);

    const Buffer memory = engine.program().allocate_host(round_up(size, call_bytes));
    for (size_t at = 0; at < memory.size(); at += size)
      std::memcpy(memory.data() + at, given.data(), std::min(size, memory.size() - at));
    rings_.push_back({inputs[i], memory, call_bytes});
    views_.push_back({inputs[i].dtype(), shape});
  }
}

std::span<const TensorView> RowPool::next() {
  for (size_t i = 0; i < rings_.size(); ++i) {
    Ring& ring = rings_[i];
    if (ring.offset + ring.call_bytes > ring.memory.size()) ring.offset = 0;
    views_[i].data = ring.memory.data() + ring.offset;
    ring.offset += ring.call_bytes;
  }
  return views_;
}

Latency measure_latency(Runner& runner, RowPool& rows, const Pace& pace) {
  const auto score = [&](std::span<const TensorView> inputs) {
    expect_no_failed_row(runner.engine(), runner.run(inputs));
  };
  return time_each_call(score, rows, pace);
}

Latency measure_latency(ExplainRunner& runner, int64_t batch, RowPool& rows, const Pace& pace) {
  const auto explain = [&](std::span<const TensorView> inputs) {
    for (int64_t row = 0; row < batch; ++row) {
      if (std::isnan(runner.explain(inputs, row).back()))
        fail(ErrorCode::InvalidArgument, "the model fails one of the rows; give others by --input");
    }
  };
  return time_each_call(explain, rows, pace);
}

}  // namespace tael
