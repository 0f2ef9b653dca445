#pragma once

#include "backends/cpu/formula_runner.h"
#include "backends/cpu/kernel.h"
#include "backends/cpu/simd_copy.h"

namespace tael::cpu {

// Applies a node's epilogue to a part of its sums while that is in cache, and writes the output.
class EpilogueRunner {
 public:
  // The node must have an epilogue.
  EpilogueRunner(const Graph& graph, const Node& node, Isa isa);

  // A rectangle of the output, seen as a matrix whose columns are its last axis.
  struct Part {
    const float* sums;
    int64_t sums_stride;
    int64_t first_row;
    int64_t rows;
    int64_t first_column;
    int64_t columns;  // At most FormulaRunner::kChunk.
  };

  int64_t scratch_bytes() const;
  void apply(const KernelCall& call, const Part& part, std::byte* scratch) const;

 private:
  FormulaRunner formula_;
  CopyMatrix copy_;
  int64_t columns_;
  int first_extra_;
  int64_t operand_count_;  // The sums and the extras.
};

}  // namespace tael::cpu
