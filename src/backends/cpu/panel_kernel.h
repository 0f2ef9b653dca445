#pragma once

#include <optional>

#include "backends/cpu/formula_runner.h"
#include "backends/cpu/kernel.h"

namespace tael::cpu {

// A product with constant weights, in any precision: it shares out blocks of rows and panels of
// columns among the threads, and applies the epilogue while the sums are in cache.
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
    int32_t run_length;
  };
  struct Sums {
    float* data;  // Each row has room for the panel's padded width.
    int64_t stride;
    bool relu;
  };

  // Converts a block's rows, once for all the panels that a thread takes.
  virtual void prepare(const Block& block) const = 0;
  // Writes the sums of one panel, with the bias.
  virtual void multiply(const Block& block, int64_t panel, const Sums& sums) const = 0;

  // "product 768x3072: " and the topic.
  std::string question(std::string_view topic) const;

 private:
  void run_panel(const KernelCall& call, const Block& block, int64_t row, int64_t panel,
                 std::byte* scratch) const;
  void apply_epilogue(const KernelCall& call, int64_t first_row, int64_t row_count, int64_t panel,
                      std::byte* scratch) const;

  int64_t depth_;
  int64_t columns_;
  int first_extra_;
  int64_t operand_count_;
  Kind kind_;
  int64_t block_rows_;
  int64_t prepared_bytes_;
  bool relu_ = false;  // The whole epilogue, applied in registers.
  std::optional<FormulaRunner> epilogue_;
};

}  // namespace tael::cpu
