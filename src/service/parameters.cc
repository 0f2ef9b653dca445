#include "service/parameters.h"

#include "base/error.h"

namespace tael::service {
namespace {

template <class T>
T expect(std::string_view name, const Parameter& value, std::string_view expected) {
  const T* held = std::get_if<T>(&value);
  if (held == nullptr)
    fail(ErrorCode::InvalidArgument, "the parameter '{}' must be {}", name, expected);
  return *held;
}

bool truth(std::string_view name, const Parameter& value) {
  return expect<bool>(name, value, "true or false");
}

int64_t count(std::string_view name, const Parameter& value) {
  const auto number = expect<int64_t>(name, value, "a whole number");
  if (number < 0) fail(ErrorCode::InvalidArgument, "the parameter '{}' must not be negative", name);
  return number;
}

// 0 and "" mean none. Larger numbers than these arrive as floats, or cut to INT64_MAX.
std::string sequence_id(const Parameter& value) {
  constexpr size_t kLongest = 128;
  const auto* text = std::get_if<std::string_view>(&value);
  if (text != nullptr && text->size() <= kLongest)
    return text->empty() ? "" : fmt::format("'{}'", *text);
  const auto* number = std::get_if<int64_t>(&value);
  if (number != nullptr && *number >= 0 && *number < INT64_MAX)
    return *number == 0 ? "" : std::to_string(*number);
  fail(ErrorCode::InvalidArgument,
       "the parameter 'sequence_id' must be a whole number from 0 to 2^63 - 2, or a string of up "
       "to {} bytes",
       kLongest);
}

}  // namespace

void RequestParameters::set(std::string_view name, const Parameter& value, serving::Terms& terms) {
  if (name == "binary_data_output") {
    binary_outputs = truth(name, value);
  } else if (name == "priority") {
    terms.priority = count(name, value);
  } else if (name == "timeout") {
    terms.timeout = from_seconds(1e-6 * count(name, value));
  } else if (name == "sequence_id") {
    terms.sequence.id = sequence_id(value);
  } else if (name == "sequence_start") {
    terms.sequence.starts = truth(name, value);
  } else if (name == "sequence_end") {
    terms.sequence.ends = truth(name, value);
  }
}

void TensorParameters::set(std::string_view name, const Parameter& value) {
  if (name == "binary_data_size")
    binary_size = count(name, value);
  else if (name == "binary_data")
    binary = truth(name, value);
  else if (name == "classification")
    top_classes = count(name, value);
  else if (name == "shared_memory_region")
    region = expect<std::string_view>(name, value, "a string");
  else if (name == "shared_memory_offset")
    region_offset = count(name, value);
  else if (name == "shared_memory_byte_size")
    region_size = count(name, value);
}

}  // namespace tael::service
