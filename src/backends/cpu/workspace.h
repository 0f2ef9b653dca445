#pragma once

#include <vector>

#include "backends/cpu/schedule.h"
#include "base/clock.h"
#include "compiler/memory_plan.h"
#include "engine/backend.h"

namespace tael::cpu {

// The memory and the tensor views with which one worker takes a tile of rows through a schedule.
class alignas(64) Workspace {
 public:
  // `threads` is the most that kernels will be given.
  Workspace(const Schedule& schedule, int threads);

  // Makes room for up to `rows` of a call with these symbols.
  void reserve(Symbols call, int64_t rows);

  // With no row layout, the rows must be the whole call.
  void run(const Call& call, int64_t first_row, int64_t rows, ThreadPool& threads);

 private:
  // A view of the call's own memory, which moves from tile to tile.
  struct Patch {
    const void** data;
    Place place;
    int64_t row_bytes;
  };

  void add_times(Profile& profile);
  void plan(Symbols symbols);
  // Points the views at a tile that has `symbols_`.
  void move_to(const Call& call, int64_t first_row);
  // False if some value would not fit its place.
  bool bind(Symbols symbols);
  bool bind_view(ValueId id, Symbols symbols, Shape& shape, const void*& data);

  const Schedule& schedule_;
  int threads_;
  std::vector<int64_t> symbols_;
  Buffer scratch_;

  std::vector<int64_t> planned_for_;
  std::vector<Place> places_;
  Buffer arena_;
  std::vector<int64_t> settled_for_;  // The call for which it holds the settled steps' results.

  // The inputs and outputs of all steps, one step after another, as they are for `bound_to_`.
  std::vector<int64_t> bound_to_;
  std::vector<TensorView> inputs_;
  std::vector<MutableTensorView> outputs_;
  std::vector<Patch> patches_;

  std::vector<TimePoint> marks_;  // While profiling: the tile's start, and the end of each step.
};

}  // namespace tael::cpu
