#pragma once

#include <memory>
#include <span>
#include <vector>

#include "backends/cuda/codegen/segments.h"
#include "base/thread_pool.h"
#include "engine/backend.h"

namespace tael::cuda {

class Gpu;

// One call, as a stage sees it.
struct StageCall {
  std::span<int64_t> symbols;     // The stage that counts the packed tokens sets their symbol.
  std::span<void* const> values;  // By value id: the host memory of all that the stage touches.
  std::span<RowFault> faults;
  ThreadPool& threads;
  Profile* profile = nullptr;
};

// The faults of these rows. Where a graph mixes its rows, they all share one.
inline std::span<RowFault> faults_of(std::span<RowFault> faults, int64_t first, int64_t rows) {
  return faults.size() == 1 ? faults : faults.subspan(first, rows);
}

// What one caller needs to run a stage.
class StageContext {
 public:
  virtual ~StageContext() = default;

  // Lowers the faults of the rows that it rejects, and leaves the others.
  virtual void run(const StageCall& call) = 0;
  virtual void reserve(Symbols /*symbols*/) {}
};

// A segment made ready to run. Safe to share among threads.
class Stage {
 public:
  virtual ~Stage() = default;

  virtual std::unique_ptr<StageContext> make_context() const = 0;
  virtual std::vector<StepInfo> steps() const = 0;
  // Of the GPU's memory.
  virtual MemoryUse memory_use(Symbols /*symbols*/) const { return {}; }
  virtual std::vector<Question> questions(Symbols /*symbols*/) const { return {}; }
  virtual TableReads table_reads() const { return {}; }
};

// Runs each node through the CPU backend's kernel. It touches all their values.
std::unique_ptr<Stage> make_host_stage(Segment segment);

// Touches the segment's inputs and outputs. With `resident`, a segment that is small enough takes
// calls of one row in a kernel that stays on the GPU.
std::unique_ptr<Stage> make_gpu_stage(const Gpu& gpu, Segment segment, bool resident);

}  // namespace tael::cuda
