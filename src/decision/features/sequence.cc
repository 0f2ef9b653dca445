#include "decision/features/sequence.h"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "base/error.h"
#include "decision/features/sample_text.h"

namespace tael::decision {
namespace {

void append_float32(float number, std::string& bytes) {
  bytes.append(reinterpret_cast<const char*>(&number), sizeof number);
}

}  // namespace

std::string pack_sequence_row(std::span<const Expression> columns, std::span<const Value> event) {
  std::string row;
  for (const Expression& column : columns) {
    const Value value = column.evaluate(event);
    float number = NAN;
    if (value.is_present()) {
      number = value.type() == Type::Bool ? static_cast<float>(value.boolean())
                                          : static_cast<float>(value.number());
    }
    if (std::isinf(number)) {
      fail(ErrorCode::InvalidArgument, "'{}' is {}, and a sequence takes finite float32 values",
           column.source(), value.number());
    }
    append_float32(number, row);
  }
  return row;
}

// Each event is its age in seconds, and then its row.
std::string sequence_as_text(const Window& window, std::span<const Event> events, int64_t time) {
  std::string bytes;
  for (const Event& event : events) {
    append_float32(static_cast<float>(static_cast<double>(time - event.time) / 1e6), bytes);
    bytes += event.text;
  }
  return sample_as_text(window.definition, bytes);
}

std::optional<SequenceTensors> sequence_tensors(const Window& window, const Value& value) {
  const int64_t length = window.sequence->events;
  const int64_t columns = window.sequence->columns;
  const std::optional<std::string> read =
      value.is_present() ? read_sample_text(sample_as_text(window.definition, {}), value.string())
                         : "";
  if (!read) return std::nullopt;
  const std::string& bytes = *read;
  const size_t row_bytes = columns * sizeof(float);
  const size_t event_bytes = sizeof(float) + row_bytes;
  const auto events = static_cast<int64_t>(bytes.size() / event_bytes);
  check_model(events <= length && bytes.size() % event_bytes == 0, "a sequence is damaged");

  SequenceTensors tensors{Tensor(DType::F32, {length, columns}), Tensor(DType::F32, {length}),
                          Tensor(DType::F32, {length})};
  const std::span<float> values = tensors.values.mutable_values<float>();
  const std::span<float> ages = tensors.ages.mutable_values<float>();
  const std::span<float> mask = tensors.mask.mutable_values<float>();
  for (const std::span<float> each : {values, ages, mask}) std::ranges::fill(each, 0);
  for (int64_t event = 0, row = length - events; event < events; ++event, ++row) {
    const char* packed = bytes.data() + event * event_bytes;
    std::memcpy(&ages[row], packed, sizeof(float));
    std::memcpy(&values[row * columns], packed + sizeof(float), row_bytes);
    mask[row] = 1;
  }
  return tensors;
}

void expand_sequence(const Window& window, Frame& frame) {
  Value& value = frame.values[window.slot];
  if (value.is_unavailable()) return;
  std::optional<SequenceTensors> tensors = sequence_tensors(window, value);
  if (!tensors) {
    value = Value::unavailable();
    frame.origins[window.slot].flaw = Flaw::Invalid;
    return;
  }
  frame.tensors[window.sequence->values_tensor] = std::move(tensors->values);
  frame.tensors[window.sequence->ages_tensor] = std::move(tensors->ages);
  frame.tensors[window.sequence->mask_tensor] = std::move(tensors->mask);
}

}  // namespace tael::decision
