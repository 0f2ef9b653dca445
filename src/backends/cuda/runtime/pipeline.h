#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "backends/cuda/runtime/stage.h"

// This folder runs what `codegen` has planned. It opens the driver, compiles and caches the
// kernels, owns the GPU's memory, and takes each call through the stages of a Pipeline. Operators
// that have no kernel make up stages of their own, which the CPU's backend runs.

namespace tael::cuda {

// A whole graph as stages that run in order, each on the GPU or on the host.
class Pipeline : public Program {
 public:
  Pipeline(const Gpu& gpu, Graph graph, bool resident);

  std::unique_ptr<Context> make_context(int threads) const override;
  std::vector<StepInfo> steps() const override;
  MemoryUse memory_use(Symbols symbols) const override;
  std::vector<Question> questions(Symbols symbols) const override;
  TableReads table_reads() const override;
  Peaks measure_peaks() const override;
  Buffer allocate_host(size_t bytes) const override;

 private:
  class PipelineContext;

  void limit_passes_by(const Graph& part);
  int64_t bytes_of(ValueId value, Symbols symbols) const;

  // Writes the symbols of one pass through the stages: as many of these rows as it may take, with
  // all their tokens live.
  void symbols_of_pass(Symbols call, int64_t rows, std::span<int64_t> symbols) const;

  const Gpu& gpu_;
  Graph graph_;
  std::optional<TokenSymbol> tokens_;
  std::vector<std::unique_ptr<Stage>> stages_;
  std::vector<ValueId> held_;  // The values in host memory that are not the caller's.

  // The sizes of the values that grow with the rows, in stages that cannot divide the rows
  // themselves. A large call goes through all the stages in several passes.
  Dims growing_bytes_;
};

}  // namespace tael::cuda
