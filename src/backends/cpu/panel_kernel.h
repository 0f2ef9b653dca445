#pragma once

#include <optional>

#include "backends/cpu/epilogue_runner.h"
#include "backends/cpu/simd_product.h"

namespace tael::cpu {

// A product with constant weights, in any precision: it shares out blocks of rows and panels of
// columns among the threads, and applies the epilogue while the sums are in cache. If the node has
// a window, all of it must lie inside the input: see read_windows_in_place.
class PanelKernel : public Kernel {
 public:
  void run(const KernelCall& call) const final;
  std::string name() const final;
  bool reads_input(int input) const final { return input == 0 || input >= first_extra_; }
  int64_t scratch_bytes() const final;
  std::vector<Question> questions(int64_t rows) const override;

 protected:
  // For `inspect`.
  struct Kind {
    std::string product;
    std::string_view instructions;
  };

  // `prepared_row_bytes` is what `prepare` needs for a row, or 0 if it has nothing to do.
  PanelKernel(const Graph& graph, const Node& node, Isa isa, Kind kind, int64_t depth,
              int64_t prepared_row_bytes);

  struct Block {
    const float* x;
    int64_t rows;
    std::byte* prepared;
    const WindowRows* windows = nullptr;  // Null where the rows to multiply lie one after another.
  };
  struct Sums {
    float* data;  // Each row has room for the panel's padded width.
    int64_t stride;
    bool relu;
    const float* residual = nullptr;  // To add before the ReLU.
    int64_t residual_stride = 0;
  };

  // Converts `count` of a block's rows from `first` on, which lie one after another at `x`. It is
  // done once for all the panels that a thread takes.
  virtual void prepare(const Block& block, const float* x, int64_t first, int64_t count) const = 0;
  // Windows overlap, so it is less work to convert the `count` elements that a block's cover, and
  // to read the windows in place from those. False if that cannot be done.
  virtual bool prepare_covered(const Block& block, int64_t count) const = 0;
  // Writes the sums of one panel, with the bias.
  virtual void multiply(const Block& block, int64_t panel, const Sums& sums) const = 0;

  // A float32 line with a number for each column, and zeros up to the last panel's width.
  static Buffer padded_line(const Tensor& line);

  // "product 768x3072: " and the topic.
  std::string question(std::string_view topic) const;

 private:
  Block start_block(const KernelCall& call, int64_t row, int64_t rows, std::byte* scratch) const;
  void run_panel(const KernelCall& call, const Block& block, int64_t row, int64_t panel,
                 std::byte* scratch) const;

  const Node& node_;
  int64_t depth_;
  int64_t columns_;
  int first_extra_;
  Kind kind_;
  CopyMatrix copy_;
  int64_t block_rows_;
  int64_t segments_;  // Of a window, or 0.
  int64_t prepared_bytes_;
  int64_t window_bytes_ = 0;

  // The commonest epilogues are applied in registers: a ReLU, the sum with an extra, or both.
  bool relu_ = false;
  bool residual_ = false;
  std::optional<EpilogueRunner> epilogue_;  // Any other.
};

}  // namespace tael::cpu
