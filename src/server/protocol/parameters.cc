#include "server/protocol/parameters.h"

#include "base/error.h"

namespace tael::server {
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

}  // namespace

void RequestParameters::set(std::string_view name, const Parameter& value, serving::Terms& terms) {
  if (name == "binary_data_output") {
    binary_outputs = truth(name, value);
  } else if (name == "priority") {
    terms.priority = count(name, value);
  } else if (name == "timeout") {
    terms.timeout = from_seconds(1e-6 * count(name, value));
  } else if (name == "sequence_id" && value != Parameter(int64_t{0}) &&
             value != Parameter(std::string_view())) {
    fail(ErrorCode::Unsupported,
         "sequence_id is not supported: Tael does not keep state between requests");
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

}  // namespace tael::server
