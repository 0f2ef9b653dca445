#pragma once

#include <optional>
#include <string>
#include <vector>

#include "cli/command.h"
#include "cli/table_flags.h"
#include "compress/sample.h"

namespace tael::cli {

// The rows that an engine is calibrated and checked on.
class SampleFlags {
 public:
  Options options();
  Options table_options() { return table_.options("Reading the data (all inferred unless given)"); }

  bool given() const { return !data_.empty(); }
  // All that it reads.
  std::vector<std::string> paths(const Graph& graph) const;

  // Empty without --data. Of a very large table, it keeps evenly spaced rows.
  std::optional<compress::Sample> read(const Graph& graph) const;

 private:
  bool names_tensors(const Graph& graph) const;
  compress::Sample read_table(const Graph& graph, std::vector<std::string>& labels) const;
  compress::Sample read_tensors(const Graph& graph, std::vector<std::string>& labels) const;
  std::vector<double> classes_of(const Graph& graph, std::span<const std::string> labels) const;

  std::vector<std::string> data_;
  std::string id_;
  std::string label_;
  std::string positive_;
  TableFlags table_;
};

}  // namespace tael::cli
