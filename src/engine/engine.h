#pragma once

#include <memory>
#include <string>
#include <vector>

#include "engine/backend.h"
#include "ir/graph.h"

// This folder stands between a graph and the hardware. An Engine is a graph that a Backend
// (backend.h) has compiled for one device. It holds the weights and never changes, so any number of
// threads share it. Each of them makes a Runner (runner.h), which checks a call's tensors and owns
// the scratch memory. The engine file (engine_file.h) stores the graph, and not the compiled
// program, which is why one file runs on any device.

namespace tael {

struct EngineOptions {
  // The outputs to compute, by name and in this order. Empty means all but those on request.
  std::vector<std::string> outputs;

  // Take float32 for a float64 input that only forests read. It is faster, and for data that was
  // float32 to begin with, the same.
  bool float32_forest_inputs = false;
};

// The output that has this role, or null.
const Output* find_output(const Graph& graph, OutputRole role);

// Whether the graph gives the same bits on every device, as one with no FP16 or BF16 product does.
bool is_portable(const Graph& graph);

// A model ready to run on one device. Immutable, and safe to share among threads: each makes a
// Runner.
class Engine {
 public:
  // Takes a canonical graph, as load_graph gives.
  Engine(Graph graph, const Backend& backend, const EngineOptions& options = {});

  // The canonical graph, with only the chosen outputs.
  const Graph& graph() const { return graph_; }
  const Program& program() const { return *program_; }
  const Device& device() const { return device_; }
  const std::string& device_description() const { return device_description_; }

  // Whether every input and output leads with the batch and each row is computed alone, so that
  // calls may be split and merged. Otherwise a whole call counts as one row.
  bool batches_rows() const { return batches_rows_; }

  std::string describe(RowFault fault) const;

 private:
  Graph graph_;
  Device device_;
  std::string device_description_;
  bool batches_rows_ = false;
  std::unique_ptr<const Program> program_;
};

}  // namespace tael
