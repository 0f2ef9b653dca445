#pragma once

#include <vector>

#include "backends/cuda/codegen/segments.h"
#include "backends/cuda/runtime/gpu.h"
#include "engine/profile.h"

namespace tael::cuda {

// Times that the GPU takes from its own clock, by an event before the first of some launches and
// one after each. Use it inside a Gpu::Scope.
class Marks {
 public:
  Marks() = default;
  Marks(const Gpu& gpu, size_t launches);

  bool empty() const { return events_.empty(); }
  CUevent after(size_t launch) const { return events_[launch + 1].get(); }

  void record_start(CUstream stream) const;
  // The stream must have passed the launch's event.
  double seconds(size_t launch) const;

 private:
  std::vector<Owned<CUevent>> events_;
};

// Adds each launch of a routine that has just run on a chunk with these symbols.
void add_launches(const Graph& graph, const Routine& routine, Symbols chunk, const Marks& marks,
                  Profile& profile);

Peaks measure_peaks(const Gpu& gpu);

}  // namespace tael::cuda
