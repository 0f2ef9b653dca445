#pragma once

#include <algorithm>
#include <string_view>

#include "ir/graph.h"

namespace tael {

// A scorecard whose file has reason codes gives this output, whose labels are the codes. Each
// column is the points that the row got under that code, less their baseline.
constexpr std::string_view kReasonPoints = "reason_points";

// Null for any other model.
inline const Output* find_reason_points(const Graph& graph) {
  const auto found = std::ranges::find(graph.outputs, kReasonPoints, &Output::name);
  const bool has_codes =
      graph.format == "Scorecard" && found != graph.outputs.end() && !found->labels.empty();
  return has_codes ? &*found : nullptr;
}

}  // namespace tael
