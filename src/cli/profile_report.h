#pragma once

#include <span>
#include <string>

#include "jobs/step_costs.h"

namespace tael::cli {

// What `tael bench --profile` prints. The graph names the steps' symbols.

std::string peaks_as_text(const Peaks& peaks);
std::string costs_as_text(const Graph& graph, std::span<const StepCost> costs);
std::string costs_as_json(std::span<const StepCost> costs);

}  // namespace tael::cli
