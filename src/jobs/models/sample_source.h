#pragma once

#include <optional>
#include <string>
#include <vector>

#include "compress/sample.h"
#include "jobs/models/scorer.h"
#include "table/table_settings.h"

namespace tael {

// The rows that an engine is calibrated and checked on: in files, or in memory.
struct SampleSource {
  std::vector<std::string> data;  // A table, or NAME=FILE.npy for each input.
  std::string id;
  std::string label;  // A column of that table or, with tensors, their FILE.npy.
  TableSettings table;

  std::vector<Tensor> inputs_in_memory;  // One for each of the model's, in place of `data`.
  std::vector<std::string> labels_in_memory;

  std::string positive;

  bool given() const { return !data.empty() || !inputs_in_memory.empty(); }

  // All that it reads.
  std::vector<std::string> paths(const Graph& graph) const;

  // Empty if no rows were given. Of a very large table, it keeps evenly spaced rows.
  std::optional<compress::Sample> read(const Graph& graph, const Notify& notify) const;

 private:
  bool names_tensors(const Graph& graph) const;
  compress::Sample read_table(const Graph& graph, std::vector<std::string>& labels,
                              const Notify& notify) const;
  compress::Sample read_tensors(const Graph& graph, std::vector<std::string>& labels) const;
  compress::Sample read_memory(std::vector<std::string>& labels, const Notify& notify) const;
  std::vector<double> classes_of(const Graph& graph, std::span<const std::string> labels,
                                 const Notify& notify) const;
};

}  // namespace tael
