#include "backends/cpu/panel_kernel.h"

#include <algorithm>
#include <memory>

#include "backends/cpu/kernels.h"
#include "backends/cpu/window_reader.h"
#include "base/arithmetic.h"
#include "engine/tuning.h"
#include "ops/epilogue.h"
#include "ops/matmul.h"

namespace tael::cpu {
namespace {

// Rows of x that stay in the L2 cache while every panel passes over them. The first is the default.
constexpr int64_t kBlockRows[] = {192, 48, 96, 384};
// Whole tiles of six rows, and of AMX's sixteen.
constexpr int64_t kBlockRowMultiple = 48;

bool is_input(const Formula& formula, int32_t term, int32_t input) {
  return formula.terms[term].op == ScalarOp::Input && formula.terms[term].args[0] == input;
}

// Whether the term adds the sums and the first extra.
bool adds_residual(const Formula& formula, int32_t term) {
  const auto& args = formula.terms[term].args;
  return formula.terms[term].op == ScalarOp::Add &&
         ((is_input(formula, args[0], 0) && is_input(formula, args[1], 1)) ||
          (is_input(formula, args[0], 1) && is_input(formula, args[1], 0)));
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
    : node_(node),
      depth_(depth),
      columns_(graph.type(node.outputs[0]).dims.back().constant()),
      first_extra_(first_extra(node)),
      kind_(std::move(kind)),
      copy_(matrix_copier(sizeof(float), isa)),
      block_rows_(tuned_number(graph, question("rows in a block"), kBlockRows)),
      segments_(has_window(node) ? segment_count(window_of(node)) : 0),
      prepared_bytes_(round_up(block_rows_ * prepared_row_bytes, 64)) {
  if (segments_ > 0) {
    window_bytes_ = round_up(sizeof(WindowRows) + (block_rows_ + segments_ + 1) * sizeof(int64_t) +
                                 depth_ * sizeof(float),
                             64);
  }
  const Formula* formula = epilogue_of(node);
  if (formula == nullptr) return;
  const bool ends_in_relu = formula->terms.back().op == ScalarOp::Relu;
  const int32_t inner = ends_in_relu ? formula->terms.back().args[0]
                                     : static_cast<int32_t>(formula->terms.size()) - 1;
  residual_ = adds_residual(*formula, inner) && columns_ % kPanelStep == 0;
  if (residual_ || is_input(*formula, inner, 0))
    relu_ = ends_in_relu;
  else
    epilogue_.emplace(graph, node, isa);
}

Buffer PanelKernel::padded_line(const Tensor& line) {
  Buffer copy = Buffer::allocate(round_up(line.shape().elements(), kPanelStep) * sizeof(float));
  std::ranges::copy(line.values<float>(), copy.as<float>());
  return copy;
}

std::string PanelKernel::question(std::string_view topic) const {
  return fmt::format("product {}x{}: {}", depth_, columns_, topic);
}

std::vector<Question> PanelKernel::questions(int64_t rows) const {
  if (rows <= std::ranges::min(kBlockRows) || columns_ <= kPanelWidth) return {};
  return {number_question(question("rows in a block"), block_rows_, kBlockRows)};
}

std::string PanelKernel::name() const {
  const char* with = epilogue_ || residual_ ? " with epilogue" : relu_ ? " with ReLU" : "";
  return fmt::format("{}{}{}, {}", kind_.product, segments_ > 0 ? " of windows" : "", with,
                     kind_.instructions);
}

// Scratch holds a block's prepared rows, what describes its windows, its sums, and the epilogue's.
int64_t PanelKernel::scratch_bytes() const {
  return prepared_bytes_ + window_bytes_ + sums_bytes(block_rows_) +
         (epilogue_ ? epilogue_->scratch_bytes() : 0);
}

void PanelKernel::run(const KernelCall& call) const {
  if (columns_ == 0) return;
  const int64_t rows = call.outputs[0].shape.elements() / columns_;
  if (rows == 0) return;
  const int64_t blocks = ceil_div(rows, block_rows_);
  const int64_t block_rows = round_up(ceil_div(rows, blocks), kBlockRowMultiple);
  const int64_t panels = ceil_div(columns_, kPanelWidth);
  // Few rows cost what it takes to read the weights.
  const int64_t cost = std::clamp<int64_t>(rows, 4, block_rows) * depth_ * kPanelWidth;
  const auto work = [&](int64_t first, int64_t last, std::byte* scratch) {
    Block block{};
    for (int64_t task = first; task < last && task / panels * block_rows < rows; ++task) {
      const int64_t row = task / panels * block_rows;
      if (task == first || task % panels == 0)
        block = start_block(call, row, std::min(block_rows, rows - row), scratch);
      run_panel(call, block, row, task % panels, scratch + prepared_bytes_ + window_bytes_);
    }
  };
  share_work(call, blocks * panels, cost, scratch_bytes(), work);
}

PanelKernel::Block PanelKernel::start_block(const KernelCall& call, int64_t row, int64_t rows,
                                            std::byte* scratch) const {
  Block block{static_cast<const float*>(call.inputs[0].data), rows, scratch};
  if (segments_ == 0) {
    block.x += row * depth_;
    if (prepared_bytes_ > 0) prepare(block, block.x, 0, rows);
    return block;
  }
  const WindowGrid grid(node_, call.inputs[0].shape, call.symbols);
  auto* windows = reinterpret_cast<WindowRows*>(scratch + prepared_bytes_);
  auto* starts = reinterpret_cast<int64_t*>(windows + 1);
  int64_t* segments = starts + block_rows_;
  find_windows(grid, row, rows, starts);
  const int64_t length = find_segments(grid, segments);
  block.windows = std::construct_at(windows, WindowRows{starts, segments, length});
  if (prepared_bytes_ == 0) return block;

  block.x += starts[0];
  for (int64_t at = rows; at-- > 0;) starts[at] -= starts[0];
  const int64_t covered = starts[rows - 1] + segments[segments_ - 1] + length;
  if (covered + kPanelStep <= rows * depth_ && prepare_covered(block, covered)) return block;
  block.windows = nullptr;
  auto* gathered = reinterpret_cast<float*>(segments + segments_ + 1);
  for (int64_t at = 0; at < rows; ++at) {
    for (int64_t i = 0; i < segments_; ++i)
      std::copy_n(block.x + starts[at] + segments[i], length, gathered + i * length);
    prepare(block, gathered, at, 1);
  }
  return block;
}

void PanelKernel::run_panel(const KernelCall& call, const Block& block, int64_t row, int64_t panel,
                            std::byte* scratch) const {
  const int64_t column = panel * kPanelWidth;
  const int64_t columns = std::min(kPanelWidth, columns_ - column);
  const int64_t width = round_up(columns, kPanelStep);
  const int64_t offset = row * columns_ + column;
  float* out = static_cast<float*>(call.outputs[0].data) + offset;
  if (block.rows * columns_ >= kLeastPrefetchedElements && columns == kPanelWidth) {
    prefetch_panel(out, block.rows, columns_);
    for (const TensorView& extra : call.inputs.subspan(first_extra_)) {
      if (extra.shape.rank() > 1)
        prefetch_panel(static_cast<const float*>(extra.data) + offset, block.rows, columns_);
    }
  }
  if (residual_) {
    const TensorView& extra = call.inputs[first_extra_];
    const int64_t stride = extra.shape.rank() > 1 ? columns_ : 0;
    const float* residual = static_cast<const float*>(extra.data) + row * stride + column;
    return multiply(block, panel, {out, columns_, relu_, residual, stride});
  }
  if (!epilogue_ && columns == width) return multiply(block, panel, {out, columns_, relu_});

  auto* sums = reinterpret_cast<float*>(scratch);
  multiply(block, panel, {sums, width, relu_});
  if (!epilogue_) return copy_({sums, width, 1, out, columns_, block.rows, columns});
  epilogue_->apply(call, {sums, width, row, block.rows, column, columns},
                   scratch + sums_bytes(block_rows_));
}

}  // namespace tael::cpu
