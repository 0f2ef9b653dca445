#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <variant>

#include "serving/scheduler/ticket.h"

// The protocol's parameters, however they were sent. Those that Tael does not know are the caller's
// own, and are passed over. A known one of the wrong type throws InvalidArgument.

namespace tael::service {

using Parameter = std::variant<bool, int64_t, double, std::string_view>;

struct RequestParameters {
  bool binary_outputs = false;

  void set(std::string_view name, const Parameter& value, serving::Terms& terms);
};

struct TensorParameters {
  std::optional<int64_t> binary_size;
  std::optional<bool> binary;
  int64_t top_classes = 0;
  std::string region;  // Of shared memory.
  int64_t region_offset = 0;
  std::optional<int64_t> region_size;

  void set(std::string_view name, const Parameter& value);
};

}  // namespace tael::service
