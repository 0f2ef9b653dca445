#pragma once

#include <optional>
#include <string>
#include <vector>

#include "ir/graph.h"
#include "loadgen/target.h"
#include "table/options.h"

// Each of these gives whole HTTP requests, made before the clock starts. From a long file they take
// only the first 256 MiB's worth.

namespace tael::loadgen {

using Requests = std::vector<std::string>;

// From a file of JSON bodies, one after another.
Requests recorded_requests(const Target& target, const std::string& path);

struct TableSource {
  std::string path;
  TableOptions options;
  // Gives the columns' names and categories. Without it, columns go by position.
  std::optional<Graph> model;
  int64_t rows_each = 1;
  bool binary = false;
};

// The rows of a table as tensors, for the model whose inference route is the target. It asks the
// server for the model's inputs.
Requests table_requests(const Target& target, const TableSource& source);

}  // namespace tael::loadgen
