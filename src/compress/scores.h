#pragma once

#include <string>
#include <vector>

#include "compress/sample.h"

namespace tael::compress {

// All that a model gives for a sample, side by side.
struct Scores {
  // The columns of one output.
  struct Part {
    std::string name;
    int64_t first = 0;
    int64_t width = 0;
    bool is_discrete = false;  // Such as a class. Text is there as a hash.
  };

  std::vector<Part> parts;
  Part score;  // What `tael score` writes. It has no columns unless it holds numbers.
  int64_t rows = 0;
  int64_t width = 0;
  std::vector<double> values;  // [rows, width]. NaN for a row that failed.

  double at(int64_t row, int64_t column) const { return values[row * width + column]; }
  // "weights[2]".
  std::string name_of(int64_t column) const;
};

// The output that `tael score` writes.
const Output& score_output(const Graph& graph);

Scores score_sample(const Graph& graph, const Sample& sample, const Workbench& bench);

}  // namespace tael::compress
