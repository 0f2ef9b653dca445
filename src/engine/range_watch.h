#pragma once

#include <string_view>

#include "engine/runner.h"

// Noticing inputs unlike those that an engine was calibrated and checked on.

namespace tael {

// An engine that was built with data has this output on request, F32 [batch, 1]: how many of a
// row's input values lie outside the range that their column had in the data.
constexpr std::string_view kOutOfRangeOutput = "out_of_range";

// If the graph has that output, asks for it after all those that the options choose.
void add_range_watch(const Graph& graph, EngineOptions& options);

// The outputs of an engine that was made so, without that one.
std::span<const Output> outputs_without_watch(const Graph& chosen);

// The total of a call of that engine, or 0 if it has no such output.
int64_t count_out_of_range(const Graph& chosen, const Results& results);

}  // namespace tael
