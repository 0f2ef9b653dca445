#include "backends/cpu/panel_kernel.h"

#include <algorithm>

#include "backends/cpu/kernels.h"
#include "backends/cpu/packed_matrix.h"
#include "engine/tuning.h"
#include "ops/epilogue.h"
#include "ops/matmul.h"

namespace tael::cpu {
namespace {

// Rows of x that stay in the L2 cache while every panel passes over them. The first is the default.
constexpr int64_t kBlockRows[] = {192, 48, 96, 384};

bool is_plain_relu(const Formula& formula) {
  return formula.terms.size() == 2 && formula.terms[0] == Formula::Term{} &&
         formula.terms[1].op == ScalarOp::Relu;
}

// A panel's part of a large matrix is a few lines in each row, which no processor foresees.
constexpr int64_t kLeastPrefetchedElements = 64 << 10;

void prefetch_panel(const float* first, int64_t rows, int64_t stride) {
  for (int64_t row = 0; row < rows; ++row) {
    for (int64_t column = 0; column < kPanelWidth; column += kPanelStep)
      __builtin_prefetch(first + row * stride + column, 0, 2);
  }
}

int64_t sums_bytes(int64_t rows) { return rows * kPanelWidth * sizeof(float); }

}  // namespace

PanelKernel::PanelKernel(const Graph& graph, const Node& node, Isa isa, Kind kind, int64_t depth,
                         int64_t prepared_row_bytes)
    : depth_(depth),
      columns_(graph.type(node.outputs[0]).dims.back().constant()),
      first_extra_(first_extra(node)),
      operand_count_(1 + std::ssize(node.inputs) - first_extra_),
      kind_(std::move(kind)),
      block_rows_(tuned_number(graph, question("rows in a block"), kBlockRows)),
      prepared_bytes_(round_up(block_rows_ * prepared_row_bytes, 64)) {
  if (const Formula* formula = epilogue_of(node)) {
    relu_ = is_plain_relu(*formula);
    if (!relu_) epilogue_.emplace(*formula, isa);
  }
}

std::string PanelKernel::question(std::string_view topic) const {
  return fmt::format("product {}x{}: {}", depth_, columns_, topic);
}

std::vector<Question> PanelKernel::questions(int64_t rows) const {
  if (rows <= std::ranges::min(kBlockRows) || columns_ <= kPanelWidth) return {};
  return {number_question(question("rows in a block"), block_rows_, kBlockRows)};
}

std::string PanelKernel::name() const {
  const char* with = relu_ ? " with ReLU" : epilogue_ ? " with epilogue" : "";
  return fmt::format("{}{}, {}", kind_.product, with, kind_.instructions);
}

// Scratch holds a block's prepared rows, its sums, the runner's slots, a slot for each of the
// epilogue's inputs and one for its result, and then a pointer for each input.
int64_t PanelKernel::scratch_bytes() const {
  const int64_t block = prepared_bytes_ + sums_bytes(block_rows_);
  if (!epilogue_) return block;
  return block + epilogue_->scratch_bytes() + (operand_count_ + 1) * FormulaRunner::kSlotBytes +
         round_up(operand_count_ * sizeof(void*), 64);
}

void PanelKernel::run(const KernelCall& call) const {
  if (columns_ == 0) return;
  const int64_t rows = call.outputs[0].shape.elements() / columns_;
  if (rows == 0) return;
  const int64_t blocks = ceil_div(rows, block_rows_);
  const int64_t block_rows = round_up(ceil_div(rows, blocks), 6);
  const int64_t panels = ceil_div(columns_, kPanelWidth);
  // Few rows cost what it takes to read the weights.
  const int64_t cost = std::clamp<int64_t>(rows, 4, block_rows) * depth_ * kPanelWidth;
  const auto work = [&](int64_t first, int64_t last, std::byte* scratch) {
    for (int64_t task = first; task < last && task / panels * block_rows < rows; ++task) {
      const int64_t row = task / panels * block_rows;
      const Block block{static_cast<const float*>(call.inputs[0].data) + row * depth_,
                        std::min(block_rows, rows - row), scratch, call.run_length};
      if (prepared_bytes_ > 0 && (task == first || task % panels == 0)) prepare(block);
      run_panel(call, block, row, task % panels, scratch + prepared_bytes_);
    }
  };
  share_work(call, blocks * panels, cost, scratch_bytes(), work);
}

void PanelKernel::run_panel(const KernelCall& call, const Block& block, int64_t row, int64_t panel,
                            std::byte* scratch) const {
  const int64_t columns = std::min(kPanelWidth, columns_ - panel * kPanelWidth);
  const int64_t width = round_up(columns, kPanelStep);
  float* out = static_cast<float*>(call.outputs[0].data) + row * columns_ + panel * kPanelWidth;
  if (block.rows * columns_ >= kLeastPrefetchedElements && columns == kPanelWidth) {
    prefetch_panel(out, block.rows, columns_);
    for (const TensorView& extra : call.inputs.subspan(first_extra_)) {
      const int64_t offset = row * columns_ + panel * kPanelWidth;
      if (extra.shape.rank() > 1)
        prefetch_panel(static_cast<const float*>(extra.data) + offset, block.rows, columns_);
    }
  }
  if (!epilogue_ && columns == width) return multiply(block, panel, {out, columns_, relu_});

  auto* sums = reinterpret_cast<float*>(scratch);
  multiply(block, panel, {sums, width, relu_});
  if (epilogue_)
    apply_epilogue(call, row, block.rows, panel, scratch);
  else
    copy_rows(sums, width, out, columns_, block.rows, columns);
}

void PanelKernel::apply_epilogue(const KernelCall& call, int64_t first_row, int64_t row_count,
                                 int64_t panel, std::byte* scratch) const {
  const int64_t n = columns_;
  const int64_t columns = std::min(kPanelWidth, n - panel * kPanelWidth);
  const int64_t width = round_up(columns, kPanelStep);
  float* out = static_cast<float*>(call.outputs[0].data) + first_row * n + panel * kPanelWidth;
  std::byte* slots = scratch + sums_bytes(block_rows_);
  const auto spare = [&](int64_t index) {
    return reinterpret_cast<float*>(slots + epilogue_->scratch_bytes() +
                                    index * FormulaRunner::kSlotBytes);
  };
  auto* operands = reinterpret_cast<const void**>(spare(operand_count_ + 1));

  // Several rows at once must be copied together and apart again, which a short formula does not
  // repay.
  const bool in_place =
      columns == kPanelWidth && n > columns && epilogue_->step_count() <= operand_count_;
  const int64_t chunk_rows = in_place ? 1 : FormulaRunner::kChunk / columns;
  for (int64_t row = 0; row < row_count; row += chunk_rows) {
    const int64_t rows = std::min(chunk_rows, row_count - row);
    const auto contiguous = [&](int64_t stride) { return rows == 1 || stride == columns; };
    const auto take = [&](int64_t operand, const float* from, int64_t stride) {
      if (!contiguous(stride)) copy_rows(from, stride, spare(operand), columns, rows, columns);
      operands[operand] = contiguous(stride) ? from : spare(operand);
    };
    take(0, reinterpret_cast<const float*>(scratch) + row * width, width);
    for (int64_t operand = 1; operand < operand_count_; ++operand) {
      const TensorView& extra = call.inputs[first_extra_ + operand - 1];
      const int64_t stride = extra.shape.rank() == 1 ? 0 : n;
      take(operand,
           static_cast<const float*>(extra.data) + (first_row + row) * stride + panel * kPanelWidth,
           stride);
    }
    float* result = contiguous(n) ? out + row * n : spare(operand_count_);
    epilogue_->run(operands, result, rows * columns, slots);
    if (!contiguous(n)) copy_rows(result, columns, out + row * n, n, rows, columns);
  }
}

}  // namespace tael::cpu
