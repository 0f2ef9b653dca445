#include <algorithm>
#include <array>

#include "backends/cpu/kernels.h"
#include "backends/cpu/packed_matrix.h"
#include "backends/cpu/simd_lines.h"
#include "ops/recurrent.h"

namespace tael::cpu {
namespace {

constexpr int64_t kRowsInStep = 12;

// Steps a block of rows together: one product for all their gates, then their cells. The state
// lives in the node's final-state outputs.
class RecurrentKernel final : public Kernel {
 public:
  RecurrentKernel(const Tensor& weights, const Node& node, int64_t run_length, Isa isa)
      : weights_(weights, isa, run_length),
        cell_(cell_of(node)),
        reverse_(node.get<int64_t>("reverse") != 0),
        has_lengths_(recurrent_inputs(node).lengths),
        gate_stride_(round_up(weights_.columns(), kPanelStep)),
        lines_(line_ops(isa)),
        isa_(isa) {}

  void run(const KernelCall& call) const override {
    const int64_t rows = call.inputs[0].shape[0];
    const int64_t steps = call.inputs[0].shape[1];
    std::ranges::copy(call.inputs[2].values<float>(), call.outputs[1].values<float>().begin());
    if (cell_ == Cell::Lstm)
      std::ranges::copy(call.inputs[3].values<float>(), call.outputs[2].values<float>().begin());
    if (has_lengths_) {
      std::ranges::fill(call.outputs[0].values<float>(), 0.0F);
      for (int64_t row = 0; row < rows; ++row) {
        if (length_of(call, row) != call.inputs.back().values<int64_t>()[row])
          call.reject(std::ssize(call.inputs) - 1, row);
      }
    }
    share_work(call, rows, steps * weights_.depth() * weights_.columns(), scratch_bytes(),
               [&](int64_t first, int64_t last, std::byte* scratch) {
                 for (int64_t row = first; row < last; row += kRowsInStep)
                   run_block(call, row, std::min(kRowsInStep, last - row),
                             reinterpret_cast<float*>(scratch));
               });
  }

  std::string name() const override { return fmt::format("packed recurrence, {}", isa_name(isa_)); }
  int64_t packed_bytes() const override { return weights_.bytes(); }
  int64_t preferred_rows() const override { return kRowsInStep / 2; }
  bool reads_input(int input) const override { return input != 1; }
  int64_t scratch_bytes() const override { return kRowsInStep * gate_stride_ * sizeof(float); }

 private:
  // 0 for a length that is out of range.
  int64_t length_of(const KernelCall& call, int64_t row) const {
    const int64_t steps = call.inputs[0].shape[1];
    const int64_t length =
        has_lengths_ ? static_cast<const int64_t*>(call.inputs.back().data)[row] : steps;
    return length >= 0 && length <= steps ? length : 0;
  }

  void run_block(const KernelCall& call, int64_t first, int64_t rows, float* gates) const {
    const int64_t steps = call.inputs[0].shape[1];
    const int64_t width = weights_.depth();
    const auto input = [&](int index) {
      return static_cast<const float*>(call.inputs[index].data);
    };
    const auto output = [&](int index) { return static_cast<float*>(call.outputs[index].data); };
    int64_t longest = 0;
    for (int64_t row = first; row < first + rows; ++row)
      longest = std::max(longest, length_of(call, row));

    const int64_t panels = weights_.panel_count();
    for (int64_t count = 0; count < longest; ++count) {
      for (int64_t turn = 0; turn < panels; ++turn) {
        // Back and forth, so that each step starts on the weights that are still in the L1 cache.
        const int64_t panel = count % 2 == 0 ? turn : panels - 1 - turn;
        weights_.multiply(panel, {.rows = rows,
                                  .x = output(1) + first * width,
                                  .x_stride = width,
                                  .sums = gates + panel * kPanelWidth,
                                  .sums_stride = gate_stride_});
      }
      std::array<CellRow, kRowsInStep> stepping;
      std::array<float*, kRowsInStep> results;
      size_t live = 0;
      for (int64_t row = first; row < first + rows; ++row) {
        const int64_t length = length_of(call, row);
        if (count >= length) continue;
        const int64_t at = row * steps + (reverse_ ? length - 1 - count : count);
        stepping[live] = {input(0) + at * weights_.columns(), gates + (row - first) * gate_stride_,
                          output(1) + row * width,
                          cell_ == Cell::Lstm ? output(2) + row * width : nullptr};
        results[live++] = output(0) + at * width;
      }
      if (cell_ == Cell::Lstm)
        lines_.lstm_cell({stepping.data(), live}, width);
      else
        lines_.gru_cell({stepping.data(), live}, input(3), width);
      for (size_t i = 0; i < live; ++i) std::copy_n(stepping[i].hidden, width, results[i]);
    }
  }

  PackedMatrix weights_;
  Cell cell_;
  bool reverse_;
  bool has_lengths_;
  int64_t gate_stride_;
  const LineOps& lines_;
  Isa isa_;
};

}  // namespace

std::unique_ptr<Kernel> make_recurrent_kernel(const Graph& graph, const Node& node, Isa isa) {
  const Tensor* weights = graph.constant(recurrent_inputs(node).weights);
  if (weights == nullptr || (cell_of(node) != Cell::Lstm && cell_of(node) != Cell::Gru))
    return nullptr;
  return std::make_unique<RecurrentKernel>(*weights, node, graph.run_length, isa);
}

}  // namespace tael::cpu
