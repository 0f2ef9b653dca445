#pragma once

#include <string_view>
#include <vector>

#include "compress/rounding.h"
#include "compress/sample.h"

namespace tael::compress {

// How far from its mean a column is taken to reach.
enum class Calibration {
  MinMax,      // As far as any value.
  Percentile,  // As far as 99.9% of them.
  Entropy,     // Where cutting and rounding change the distribution least.
  LeastError,  // Where they change the values least.
};

constexpr std::string_view kCalibrationNames[] = {"minmax", "percentile", "entropy", "mse"};

// Takes the distances from the mean, and reorders them.
float reach_of(std::span<float> distances, Calibration method);

// An entry for each of find_layers(graph). Those of tables are empty.
std::vector<ColumnRanges> calibrate(const Graph& graph, const Sample& sample, Calibration method,
                                    const Workbench& bench);

// Adds the output on request kOutOfRangeOutput, for the range of each float column of the sample.
// Does nothing for a model without such columns.
void watch_input_ranges(Graph& graph, const Sample& sample);

}  // namespace tael::compress
