#include <algorithm>

#include "backends/cuda/runtime/chunk_slot.h"
#include "backends/cuda/runtime/resident.h"
#include "backends/cuda/runtime/stage.h"
#include "base/arithmetic.h"

namespace tael::cuda {
namespace {

// While one chunk computes, the next is copied to the GPU and the host stages a third.
constexpr int64_t kMostSlots = 3;

int64_t slots_for(Symbols symbols, const Plan& plan) {
  return std::min(ceil_div(symbols[kBatchSymbol], plan.capacity[kBatchSymbol]), kMostSlots);
}

class GpuContext : public StageContext {
 public:
  GpuContext(GpuAssets& assets, const Planner& planner, const std::optional<Routine>& resident)
      : assets_(assets), planner_(planner) {
    if (resident) room_for_resident_ = assets.gpu().set_aside(resident->cluster_size);
    if (!room_for_resident_) return;
    assets.load_kernels({&*resident, 1});
    resident_.emplace(assets, planner, *resident);
  }

  void reserve(Symbols symbols) override {
    if (std::ranges::equal(symbols, reserved_for_)) return;
    reserved_for_.clear();
    const bool builds_on_earlier_plan = !plan_.routines.empty();
    try {
      make_room(symbols);
    } catch (const Error& error) {
      // A plan keeps room for the calls before it too. One for this call alone may still fit.
      if (!builds_on_earlier_plan || error.code() != ErrorCode::Unavailable) throw;
      make_room(symbols);
    }
    reserved_for_.assign(symbols.begin(), symbols.end());
  }

  void run(const StageCall& call) override {
    if (const bool timed = call.profile != nullptr; timed != timed_) {
      timed_ = timed;
      slots_.clear();
      reserved_for_.clear();
    }
    reserve(call.symbols);
    if (resident_ && !timed_ && call.symbols[kBatchSymbol] == 1 && resident_->run(call)) return;
    const Gpu::Scope scope(assets_.gpu());
    try {
      run_chunks(call);
    } catch (...) {
      // The caller's inputs must not be read once we have returned.
      for (const std::unique_ptr<ChunkSlot>& slot : slots_) slot->abandon();
      throw;
    }
  }

 private:
  // If it throws, the context has no plan and holds no memory, so that a call which was too large
  // for the GPU leaves nothing behind for smaller ones to fail on.
  void make_room(Symbols symbols) try {
    if (!has_room(symbols)) {
      slots_.clear();
      plan_ = planner_.plan(symbols, plan_.capacity);
      assets_.upload_weights(plan_.routines);
      assets_.load_kernels(plan_.routines);
      chunk_.assign(symbols.begin(), symbols.end());
    }
    add_slots(timed_ ? 1 : slots_for(symbols, plan_));
  } catch (...) {
    slots_.clear();
    plan_ = {};
    throw;
  }

  // One slot is enough to run any call. The others only let its chunks overlap.
  void add_slots(int64_t wanted) {
    while (std::ssize(slots_) < wanted) {
      const Gpu::Scope scope(assets_.gpu());
      try {
        slots_.push_back(std::make_unique<ChunkSlot>(assets_, planner_, plan_, timed_));
      } catch (const Error& error) {
        if (slots_.empty() || error.code() != ErrorCode::Unavailable) throw;
        return;
      }
    }
  }

  bool has_room(Symbols symbols) {
    if (plan_.routines.empty()) return false;
    std::ranges::copy(symbols, chunk_.begin());
    if (plan_.chunks_are_full)
      chunk_[kBatchSymbol] = std::min(chunk_[kBatchSymbol], plan_.capacity[kBatchSymbol]);
    return planner_.fits(chunk_, plan_.capacity);
  }

  void run_chunks(const StageCall& call) {
    const int64_t rows = call.symbols[kBatchSymbol];
    const int64_t chunk_rows = plan_.capacity[kBatchSymbol];
    size_t turn = 0;
    for (int64_t first = 0; first < rows; first += chunk_rows) {
      ChunkSlot& slot = *slots_[turn++ % slots_.size()];
      slot.finish(call);
      chunk_[kBatchSymbol] = std::min(chunk_rows, rows - first);
      slot.start(call, chunk_, first);
    }
    for (size_t count = 0; count < slots_.size(); ++count)
      slots_[turn++ % slots_.size()]->finish(call);
  }

  GpuAssets& assets_;
  const Planner& planner_;
  Plan plan_;
  std::vector<std::unique_ptr<ChunkSlot>> slots_;
  bool timed_ = false;  // The slot is one for profiles, and alone, so that chunks do not overlap.
  std::vector<int64_t> chunk_;         // The call's symbols, but for the batch.
  std::vector<int64_t> reserved_for_;  // The last symbols, for which `chunk_` is set too.
  std::shared_ptr<const void> room_for_resident_;
  std::optional<Resident> resident_;  // It ends first, as freeing the slots may wait for it.
};

class GpuStage : public Stage {
 public:
  GpuStage(const Gpu& gpu, Segment segment, bool resident)
      : planner_(std::move(segment), gpu.target()), assets_(gpu, planner_.segment().graph) {
    if (resident) resident_ = planner_.resident_routine();
    Routine routine = resident_ ? *resident_ : planner_.routine_for_one_row();
    assets_.upload_weights({&routine, 1});
    steps_ = std::move(routine.steps);
  }

  std::unique_ptr<StageContext> make_context() const override {
    return std::make_unique<GpuContext>(assets_, planner_, resident_);
  }

  std::vector<StepInfo> steps() const override { return steps_; }

  MemoryUse memory_use(Symbols symbols) const override {
    const Plan plan = planner_.plan(symbols);
    return {assets_.weight_bytes(), plan.arena_bytes * slots_for(symbols, plan)};
  }

  std::vector<Question> questions(Symbols symbols) const override {
    return planner_.questions(symbols);
  }
  TableReads table_reads() const override { return assets_.table_reads(); }

 private:
  Planner planner_;
  mutable GpuAssets assets_;
  std::optional<Routine> resident_;
  std::vector<StepInfo> steps_;  // For one row.
};

}  // namespace

std::unique_ptr<Stage> make_gpu_stage(const Gpu& gpu, Segment segment, bool resident) {
  return std::make_unique<GpuStage>(gpu, std::move(segment), resident);
}

}  // namespace tael::cuda
