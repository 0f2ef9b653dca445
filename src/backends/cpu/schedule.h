#pragma once

#include <map>
#include <memory>
#include <optional>
#include <vector>

#include "backends/cpu/kernel.h"
#include "compiler/memory_plan.h"
#include "compiler/row_layout.h"
#include "compiler/token_packing.h"

namespace tael::cpu {

// A fused graph with a kernel for each node that has work to do. Immutable.
class Schedule {
 public:
  struct Step {
    const Node* node;
    std::unique_ptr<Kernel> kernel;
    const Node* blamed;  // For a row that the kernel rejects.
    bool is_settled;     // It comes first, and its results last until a length changes.
  };

  Schedule(Graph graph, Isa isa);
  Schedule(const Schedule&) = delete;
  Schedule& operator=(const Schedule&) = delete;

  const Graph& graph() const { return graph_; }
  const std::optional<RowLayout>& layout() const { return layout_; }
  const std::vector<Step>& steps() const { return steps_; }
  StepInfo describe(const Step& step) const;

  int64_t weight_bytes() const { return weight_bytes_; }

  // Set if tokens are packed, in which case the graph has one more symbol than a call.
  const std::optional<TokenSymbol>& tokens() const { return tokens_; }
  // Fills `symbols`, of the graph's size, for `rows` of a call, as if every token were live.
  void symbols_for(Symbols call, int64_t rows, std::span<int64_t> symbols) const;

  MemoryPlan memory_plan(Symbols symbols) const;
  // The most that a kernel needs for one thread.
  int64_t scratch_bytes(Symbols symbols) const;

  // How many rows to take through all the steps together: few enough that their values stay in
  // cache, and enough to repay reading the weights. Takes the symbols for one row. Allocates
  // nothing.
  int64_t tile_rows(Symbols symbols) const;

  // The most in a tile when each thread has `share` rows. Several tiles for each let threads that
  // differ in speed end together.
  int64_t shared_tile_rows(int64_t share) const;

  // What tuning could settle for a call.
  std::vector<Question> questions(Symbols call) const;

 private:
  Graph graph_;
  std::optional<RowLayout> layout_;
  std::optional<TokenSymbol> tokens_;
  std::map<ValueId, Node> fused_gathers_;
  std::vector<Step> steps_;
  int settled_nodes_ = 0;
  int64_t weight_bytes_ = 0;
  int64_t packed_bytes_ = 0;

  int64_t preferred_rows_ = 1;
  int64_t tile_percent_;
};

}  // namespace tael::cpu
