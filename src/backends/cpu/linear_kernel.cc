#include <algorithm>
#include <optional>

#include "backends/cpu/formula_runner.h"
#include "backends/cpu/kernels.h"
#include "backends/cpu/packed_matrix.h"
#include "ops/matmul.h"

namespace tael::cpu {
namespace {

// Rows of x that stay in the L2 cache while every panel passes over them.
constexpr int64_t kMostBlockRows = 192;
constexpr int64_t kSumsBytes = kMostBlockRows * kPanelWidth * sizeof(float);

bool is_plain_relu(const Formula& formula) {
  return formula.terms.size() == 2 && formula.terms[0] == Formula::Term{} &&
         formula.terms[1].op == ScalarOp::Relu;
}

// Scratch holds a block's sums, the runner's slots, a slot for each of the epilogue's inputs and
// one for its result, and then a pointer for each input.
class LinearKernel final : public Kernel {
 public:
  LinearKernel(const Graph& graph, const Node& node, Isa isa)
      : weights_(*graph.constant(node.inputs[1])),
        bias_(Buffer::allocate(round_up(weights_.columns(), kPanelStep) * sizeof(float))),
        multiply_panel_(panel_multiplier(isa)),
        operand_count_(1 + std::ssize(node.inputs) - kLinearFirstExtra),
        isa_(isa) {
    std::ranges::copy(graph.constant(node.inputs[2])->values<float>(), bias_.as<float>());
    if (const Formula* formula = epilogue_of(node)) {
      relu_ = is_plain_relu(*formula);
      if (!relu_) epilogue_.emplace(*formula, isa);
    }
  }

  void run(const KernelCall& call) const override {
    if (weights_.columns() == 0) return;
    const int64_t rows = call.outputs[0].shape.elements() / weights_.columns();
    if (rows == 0) return;
    const int64_t blocks = ceil_div(rows, kMostBlockRows);
    const int64_t block_rows = round_up(ceil_div(rows, blocks), 6);
    const int64_t panels = weights_.panel_count();
    // Few rows cost what it takes to read the weights.
    const int64_t cost = std::clamp<int64_t>(rows, 4, block_rows) * weights_.depth() * kPanelWidth;
    share_work(call, blocks * panels, cost, scratch_bytes(),
               [&](int64_t first, int64_t last, std::byte* scratch) {
                 for (int64_t task = first; task < last; ++task) {
                   const int64_t row = task / panels * block_rows;
                   if (row < rows)
                     run_block(call, {row, std::min(block_rows, rows - row), task % panels},
                               scratch);
                 }
               });
  }

  std::string name() const override {
    return fmt::format("packed product{}, {}",
                       relu_       ? " with ReLU"
                       : epilogue_ ? " with epilogue"
                                   : "",
                       isa_name(isa_));
  }

  int64_t packed_bytes() const override {
    return weights_.bytes() + static_cast<int64_t>(bias_.size());
  }
  bool reads_input(int input) const override { return input == 0 || input >= kLinearFirstExtra; }

  int64_t scratch_bytes() const override {
    if (!epilogue_) return kSumsBytes;
    return kSumsBytes + epilogue_->scratch_bytes() +
           (operand_count_ + 1) * FormulaRunner::kSlotBytes +
           round_up(operand_count_ * sizeof(void*), 64);
  }

 private:
  struct Block {
    int64_t row;
    int64_t rows;
    int64_t panel;
  };

  void run_block(const KernelCall& call, const Block& block, std::byte* scratch) const {
    const int64_t column = block.panel * kPanelWidth;
    const int64_t columns = weights_.columns_in(block.panel);
    const int64_t width = weights_.width_of(block.panel);
    float* out =
        static_cast<float*>(call.outputs[0].data) + block.row * weights_.columns() + column;
    auto* sums = reinterpret_cast<float*>(scratch);
    const bool in_place = !epilogue_ && columns == width;

    weights_.multiply(
        block.panel,
        {.rows = block.rows,
         .run_length = call.run_length,
         .x = static_cast<const float*>(call.inputs[0].data) + block.row * weights_.depth(),
         .x_stride = weights_.depth(),
         .sums = in_place ? out : sums,
         .sums_stride = in_place ? weights_.columns() : width,
         .bias = bias_.as<float>() + column,
         .relu = relu_},
        multiply_panel_);
    if (epilogue_)
      apply_epilogue(call, block, out, scratch);
    else if (!in_place)
      copy_rows(sums, width, out, weights_.columns(), block.rows, columns);
  }

  void apply_epilogue(const KernelCall& call, const Block& block, float* out,
                      std::byte* scratch) const {
    const int64_t n = weights_.columns();
    const int64_t columns = weights_.columns_in(block.panel);
    const int64_t width = weights_.width_of(block.panel);
    std::byte* spares = scratch + kSumsBytes + epilogue_->scratch_bytes();
    const auto spare = [&](int64_t index) {
      return reinterpret_cast<float*>(spares + index * FormulaRunner::kSlotBytes);
    };
    auto* operands = reinterpret_cast<const void**>(spare(operand_count_ + 1));

    const int64_t chunk_rows = FormulaRunner::kChunk / columns;
    for (int64_t row = 0; row < block.rows; row += chunk_rows) {
      const int64_t rows = std::min(chunk_rows, block.rows - row);
      const auto contiguous = [&](int64_t stride) { return rows == 1 || stride == columns; };
      const auto take = [&](int64_t operand, const float* from, int64_t stride) {
        if (!contiguous(stride)) copy_rows(from, stride, spare(operand), columns, rows, columns);
        operands[operand] = contiguous(stride) ? from : spare(operand);
      };
      take(0, reinterpret_cast<const float*>(scratch) + row * width, width);
      for (int64_t operand = 1; operand < operand_count_; ++operand) {
        const TensorView& extra = call.inputs[kLinearFirstExtra + operand - 1];
        const int64_t stride = extra.shape.rank() == 1 ? 0 : n;
        take(operand,
             static_cast<const float*>(extra.data) + (block.row + row) * stride +
                 block.panel * kPanelWidth,
             stride);
      }
      float* result = contiguous(n) ? out + row * n : spare(operand_count_);
      epilogue_->run(operands, result, rows * columns, scratch + kSumsBytes);
      if (!contiguous(n)) copy_rows(result, columns, out + row * n, n, rows, columns);
    }
  }

  PackedMatrix weights_;
  Buffer bias_;  // Padded like the weights.
  MultiplyPanel multiply_panel_;
  bool relu_ = false;  // The whole epilogue, applied in registers.
  std::optional<FormulaRunner> epilogue_;
  int64_t operand_count_;
  Isa isa_;
};

}  // namespace

std::unique_ptr<Kernel> make_linear_kernel(const Graph& graph, const Node& node, Isa isa) {
  return std::make_unique<LinearKernel>(graph, node, isa);
}

}  // namespace tael::cpu
