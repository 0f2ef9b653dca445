#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "ir/graph.h"

namespace tael {

// scale * (one element of another value) + offset. With a scale of 0, only the offset.
struct Scaling {
  int32_t source = 0;
  double scale = 0;
  double offset = 0;
};

// How each element of `to` follows from `from`. Empty unless all do so by a Scaling.
std::optional<std::vector<Scaling>> find_scalings(const Graph& graph, ValueId from, ValueId to);

}  // namespace tael
