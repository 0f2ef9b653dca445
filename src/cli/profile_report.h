#pragma once

#include <span>
#include <string>

#include "jobs/step_costs.h"
#include "json/writer.h"

namespace tael::cli {

// What `tael bench --profile` prints. The graph names the steps' symbols.

std::string peaks_as_text(const Peaks& peaks);
std::string costs_as_text(const Graph& graph, std::span<const StepCost> costs);
void write_costs(std::span<const StepCost> costs, JsonWriter& json);

}  // namespace tael::cli
