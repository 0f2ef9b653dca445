#include "serving/batch_runner.h"

#include <algorithm>
#include <bit>
#include <cstring>

#include "engine/range_watch.h"
#include "table/convert.h"

namespace tael::serving {
namespace {

Request& request_of(Ticket* ticket) { return *static_cast<Request*>(ticket); }

int64_t bytes_from_axis(const Shape& shape, size_t axis, size_t element) {
  int64_t bytes = element;
  for (; axis < shape.rank(); ++axis) bytes *= shape[axis];
  return bytes;
}

// Copies the corner that two dense blocks of the same rank have in common.
void copy_corner(const std::byte* from, const Shape& from_shape, std::byte* to,
                 const Shape& to_shape, size_t element, size_t axis = 0) {
  const int64_t count = axis < to_shape.rank() ? std::min(from_shape[axis], to_shape[axis]) : 1;
  const size_t inner = std::min(axis + 1, to_shape.rank());
  const int64_t from_step = bytes_from_axis(from_shape, inner, element);
  const int64_t to_step = bytes_from_axis(to_shape, inner, element);
  if (count == 0 || from_step == 0 || to_step == 0) return;
  if (std::equal(from_shape.begin() + inner, from_shape.end(), to_shape.begin() + inner)) {
    std::memcpy(to, from, count * to_step);
    return;
  }
  for (int64_t i = 0; i < count; ++i)
    copy_corner(from + i * from_step, from_shape, to + i * to_step, to_shape, element, inner);
}

void fill(std::byte* elements, int64_t count, DType dtype, double value) {
  const size_t size = element_size(dtype);
  if (count > 0) store_number(value, dtype, elements);
  for (int64_t i = 1; i < count; ++i) std::memcpy(elements + i * size, elements, size);
}

}  // namespace

BatchRunner::BatchRunner(std::shared_ptr<const Engine> engine, int threads, const Binding& binding)
    : runner_(std::move(engine), threads),
      binding_(binding),
      keyless_(runner_.engine().graph()),
      room_(runner_.engine().graph().symbols.size()),
      staging_(runner_.engine().graph().inputs.size()),
      inputs_(staging_.size()) {
  if (binding.explainer()) explain_runner_ = std::make_unique<ExplainRunner>(binding.explainer());
}

void BatchRunner::reserve(Symbols symbols) {
  runner_.reserve(symbols);
  symbols_.assign(symbols.begin(), symbols.end());
  size_inputs();
  note_size(symbols);
}

std::optional<BatchRunner::Timing> BatchRunner::run(std::span<Ticket* const> requests,
                                                    TimePoint now) {
  std::optional<Timing> timing;
  Status failure = attempt([&] { timing = run_together(requests, now); });
  if (requests.size() == 1) {
    if (!timing) requests[0]->status = std::move(failure);
    return timing;
  }
  // Whichever request is at fault fails alone, and none fails for the padding that it was given.
  // Nor does a row whose keys are all masked attend to that padding.
  for (Ticket* const& request : requests) {
    const auto was_padded = [&] {
      return !std::ranges::equal(request->extents, std::span(symbols_).subspan(kBatchSymbol + 1));
    };
    const auto read_padding = [&] {
      return keyless_.finds_any(request_of(request).engine_inputs, request_of(request).symbols);
    };
    if (!timing || (was_padded() && (!request->status.ok() || read_padding())))
      run({&request, 1}, Clock::now());
  }
  return timing;
}

BatchRunner::Timing BatchRunner::run_together(std::span<Ticket* const> requests, TimePoint now) {
  const bool alone = requests.size() == 1;
  const std::span<const TensorView> inputs =
      alone ? request_of(requests[0]).engine_inputs : gather(requests);
  const TimePoint gathered = alone ? now : Clock::now();
  const Results results = runner_.run(inputs);
  const TimePoint computed = Clock::now();

  int64_t first_row = 0;
  for (Ticket* ticket : requests) {
    ticket->status = attempt([&] { hand_out(results, first_row, alone, request_of(ticket)); });
    first_row += ticket->rows;
  }
  const TimePoint ended = Clock::now();
  const ComputeTimes times{gathered - now, computed - gathered, ended - computed};
  for (Ticket* ticket : requests) {
    Request& request = request_of(ticket);
    request.started = now;
    request.ended = ended;
    request.times = times;
  }
  return {times, note_size(alone ? request_of(requests[0]).symbols : symbols_),
          count_out_of_range(runner_.engine().graph(), results)};
}

// Returns whether the call is the first of its size. Backends make room by powers of two.
bool BatchRunner::note_size(Symbols symbols) {
  bool grew = false;
  for (size_t i = 0; i < room_.size(); ++i) {
    if (symbols[i] <= room_[i]) continue;
    room_[i] = static_cast<int64_t>(std::bit_ceil<uint64_t>(symbols[i]));
    grew = true;
  }
  return grew;
}

void BatchRunner::size_inputs() {
  const Engine& engine = runner_.engine();
  for (size_t i = 0; i < inputs_.size(); ++i) {
    const TensorType& type = engine.graph().type(engine.graph().inputs[i].value);
    const Shape shape = evaluate(type.dims, symbols_);
    const size_t bytes = byte_size(type.dtype, shape);
    if (staging_[i].size() <= bytes)
      staging_[i] = engine.program().allocate_host(bytes * 3 / 2 + 1);
    inputs_[i] = {type.dtype, shape, staging_[i].data()};
  }
}

std::span<const TensorView> BatchRunner::gather(std::span<Ticket* const> requests) {
  symbols_.assign(room_.size(), 0);
  for (Ticket* ticket : requests) {
    symbols_[kBatchSymbol] += ticket->rows;
    for (size_t i = kBatchSymbol + 1; i < symbols_.size(); ++i)
      symbols_[i] = std::max(symbols_[i], request_of(ticket).symbols[i]);
  }
  size_inputs();
  for (size_t i = 0; i < inputs_.size(); ++i) {
    const DType dtype = inputs_[i].dtype;
    Shape shape = inputs_[i].shape;
    const size_t element = element_size(dtype);
    std::byte* place = staging_[i].data();
    for (Ticket* ticket : requests) {
      const TensorView& own = request_of(ticket).engine_inputs[i];
      shape[0] = ticket->rows;
      if (own.shape != shape) fill(place, shape.elements(), dtype, binding_.padding(i));
      copy_corner(static_cast<const std::byte*>(own.data), own.shape, place, shape, element);
      place += shape.elements() * element;
    }
  }
  return inputs_;
}

void BatchRunner::hand_out(const Results& results, int64_t first_row, bool alone,
                           Request& request) {
  const Engine& engine = runner_.engine();
  if (results.failed_rows > 0) {
    const auto faults = alone ? results.faults : results.faults.subspan(first_row, request.rows);
    const auto fault = std::ranges::find_if(faults, [](RowFault f) { return f != kNoFault; });
    if (fault != faults.end() && !engine.batches_rows())
      fail(ErrorCode::InvalidArgument, "{}", engine.describe(*fault));
    if (fault != faults.end()) {
      fail(ErrorCode::InvalidArgument, "row {} (counting from 0): {}", fault - faults.begin(),
           engine.describe(*fault));
    }
  }
  request.outputs.clear();
  for (size_t i = 0; i < outputs_without_watch(engine.graph()).size(); ++i) {
    const TensorView& all = results.outputs[i];
    const Dims& dims = engine.graph().type(engine.graph().outputs[i].value).dims;
    const MutableTensorView own =
        request.memory.allocate(all.dtype, alone ? all.shape : evaluate(dims, request.symbols));
    const size_t element = element_size(all.dtype);
    const auto* first = static_cast<const std::byte*>(all.data) +
                        first_row * bytes_from_axis(all.shape, 1, element);
    copy_corner(first, all.shape, static_cast<std::byte*>(own.data), own.shape, element);
    if (own.dtype == DType::String) {
      for (std::string_view& text : own.values<std::string_view>())
        text = request.memory.copy(text);
    }
    request.outputs.push_back(own);
  }
  binding_.present(request, explain_runner_.get());
}

}  // namespace tael::serving
