#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "engine/backend.h"

namespace tael {

// What `inspect` shows.
struct ModelReport {
  std::string path;
  Graph graph;  // With the outputs on request too.
  std::string device;
  bool batches_rows = false;
  std::vector<StepInfo> steps;
  std::vector<int64_t> symbols;  // Of the call that `memory` is for.
  MemoryUse memory;
};

// Indented, with each column as wide as its widest cell.
std::string aligned(const std::vector<std::vector<std::string>>& rows);
// The step's kernel, and a remark if it is only the operator's plain definition.
std::string marked_kernel(const StepInfo& step);

// Compiles the model for the backend. Memory is counted for a call of `batch` rows, whose other
// variable axes have the extent `length`.
ModelReport inspect_model(Graph graph, const std::string& name, const Backend& backend,
                          int64_t batch, int64_t length);

std::string report_as_text(const ModelReport& report);
std::string report_as_json(const ModelReport& report);

}  // namespace tael
