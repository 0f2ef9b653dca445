#include "backends/cpu/epilogue_runner.h"

#include <algorithm>

#include "base/arithmetic.h"
#include "ops/epilogue.h"
#include "ops/matmul.h"

namespace tael::cpu {

EpilogueRunner::EpilogueRunner(const Graph& graph, const Node& node, Isa isa)
    : formula_(*epilogue_of(node), isa),
      copy_(matrix_copier(sizeof(float), isa)),
      columns_(graph.type(node.outputs[0]).dims.back().constant()),
      first_extra_(first_extra(node)),
      operand_count_(1 + std::ssize(node.inputs) - first_extra_) {}

// Scratch holds the formula's slots, a slot for each operand and one for the result, and then a
// pointer for each operand.
int64_t EpilogueRunner::scratch_bytes() const {
  return formula_.scratch_bytes() + (operand_count_ + 1) * FormulaRunner::kSlotStride +
         round_up(operand_count_ * sizeof(void*), 64);
}

void EpilogueRunner::apply(const KernelCall& call, const Part& part, std::byte* scratch) const {
  const int64_t n = columns_;
  const int64_t columns = part.columns;
  float* out = static_cast<float*>(call.outputs[0].data) + part.first_row * n + part.first_column;
  const auto spare = [&](int64_t index) {
    return reinterpret_cast<float*>(scratch + formula_.scratch_bytes() +
                                    index * FormulaRunner::kSlotStride);
  };
  auto* operands = reinterpret_cast<const void**>(spare(operand_count_ + 1));

  const int64_t chunk_rows = FormulaRunner::kChunk / columns;
  for (int64_t row = 0; row < part.rows; row += chunk_rows) {
    const int64_t rows = std::min(chunk_rows, part.rows - row);
    const auto contiguous = [&](int64_t stride) { return rows == 1 || stride == columns; };
    const auto take = [&](int64_t operand, const float* from, int64_t stride) {
      if (stride == 0 && row > 0) return;  // A line for all rows is there from the first chunk.
      if (!contiguous(stride)) copy_({from, stride, 1, spare(operand), columns, rows, columns});
      operands[operand] = contiguous(stride) ? from : spare(operand);
    };
    take(0, part.sums + row * part.sums_stride, part.sums_stride);
    for (int64_t operand = 1; operand < operand_count_; ++operand) {
      const TensorView& extra = call.inputs[first_extra_ + operand - 1];
      const int64_t stride = extra.shape.rank() == 1 ? 0 : n;
      take(operand,
           static_cast<const float*>(extra.data) + (part.first_row + row) * stride +
               part.first_column,
           stride);
    }
    float* result = contiguous(n) ? out + row * n : spare(operand_count_);
    formula_.run(operands, result, rows * columns, scratch);
    if (!contiguous(n)) copy_({result, columns, 1, out + row * n, n, rows, columns});
  }
}

}  // namespace tael::cpu
