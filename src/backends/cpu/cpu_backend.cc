#include "backends/cpu/cpu_backend.h"

#include <algorithm>
#include <bit>
#include <deque>

#include "backends/cpu/dot_product.h"
#include "backends/cpu/simd_peaks.h"
#include "backends/cpu/workspace.h"
#include "base/arithmetic.h"

namespace tael::cpu {
namespace {

// With fewer rows than this for each thread, the threads share each kernel instead.
constexpr int64_t kLeastRowsForAThread = 24;

class CpuContext final : public Context {
 public:
  CpuContext(const Schedule& schedule, int threads)
      : schedule_(schedule), threads_(threads), one_row_(schedule.graph().symbols.size()) {
    for (int worker = 0; worker < threads_.size(); ++worker)
      workspaces_.emplace_back(schedule, worker == 0 ? threads_.size() : 1);
  }

  void reserve(Symbols symbols) override {
    if (std::ranges::equal(symbols, symbols_)) return;
    symbols_.clear();
    const int64_t rows = symbols[kBatchSymbol];
    int64_t room = rows;
    tile_rows_ = rows;
    several_workers_ = false;
    if (schedule_.layout() && rows > 1) {
      schedule_.symbols_for(symbols, 1, one_row_);
      const int64_t best = schedule_.tile_rows(one_row_);
      const int64_t share = ceil_div(rows, threads_.size());
      several_workers_ = threads_.size() > 1 && share >= std::min(best, kLeastRowsForAThread);
      tile_rows_ = std::min(best, several_workers_ ? schedule_.shared_tile_rows(share) : rows);
      // Enough for any smaller call too, however that is shared out.
      room = std::min<int64_t>(best, std::bit_ceil<uint64_t>(rows));
    }
    for (int worker = 0; worker < (several_workers_ ? threads_.size() : 1); ++worker)
      workspaces_[worker].reserve(symbols, room);
    symbols_.assign(symbols.begin(), symbols.end());
  }

  void run(const Call& call) override {
    reserve(call.symbols);
    const int64_t rows = call.symbols[kBatchSymbol];
    if (rows <= tile_rows_) return workspaces_[0].run(call, 0, rows, threads_);

    // The threads share either the tiles or, within each tile, the kernels.
    ThreadPool& for_tiles = several_workers_ ? threads_ : alone_;
    ThreadPool& for_kernels = several_workers_ ? alone_ : threads_;
    for_tiles.for_each(ceil_div(rows, tile_rows_), [&](int64_t tile, int worker) {
      const int64_t first = tile * tile_rows_;
      workspaces_[worker].run(call, first, std::min(tile_rows_, rows - first), for_kernels);
    });
  }

 private:
  const Schedule& schedule_;
  ThreadPool threads_;
  ThreadPool alone_{1};
  std::deque<Workspace> workspaces_;
  std::vector<int64_t> one_row_;

  // How calls with `symbols_` are shared out.
  std::vector<int64_t> symbols_;
  int64_t tile_rows_ = 1;
  bool several_workers_ = false;
};

class CpuProgram final : public Program {
 public:
  CpuProgram(Graph graph, Isa isa) : schedule_(std::move(graph), isa), isa_(isa) {}

  std::unique_ptr<Context> make_context(int threads) const override {
    return std::make_unique<CpuContext>(schedule_, threads);
  }

  std::vector<StepInfo> steps() const override {
    std::vector<StepInfo> steps;
    for (const Schedule::Step& step : schedule_.steps()) steps.push_back(schedule_.describe(step));
    return steps;
  }

  Peaks measure_peaks() const override { return cpu::measure_peaks(isa_); }

  MemoryUse memory_use(Symbols symbols) const override {
    std::vector<int64_t> tile(schedule_.graph().symbols.size());
    schedule_.symbols_for(symbols, 1, tile);
    const int64_t rows = symbols[kBatchSymbol];
    schedule_.symbols_for(
        symbols, schedule_.layout() ? std::min(rows, schedule_.tile_rows(tile)) : rows, tile);
    return {schedule_.weight_bytes(),
            schedule_.memory_plan(tile).arena_bytes + schedule_.scratch_bytes(tile)};
  }

  std::vector<Question> questions(Symbols symbols) const override {
    return schedule_.questions(symbols);
  }

 private:
  Schedule schedule_;
  Isa isa_;
};

class CpuBackend final : public Backend {
 public:
  explicit CpuBackend(Isa isa) : isa_(isa) {}

  Device device() const override { return {Device::Kind::Cpu}; }
  std::string description() const override {
    const BfloatOps* bfloats = bfloat_ops(isa_);
    return fmt::format("cpu ({})", bfloats != nullptr ? bfloats->name : isa_name(isa_));
  }
  std::string hardware() const override {
    return fmt::format("{} ({})", processor_name(), isa_name(isa_));
  }
  std::unique_ptr<Program> compile(Graph graph) const override {
    return std::make_unique<CpuProgram>(std::move(graph), isa_);
  }

 private:
  Isa isa_;
};

}  // namespace
}  // namespace tael::cpu

namespace tael {

std::shared_ptr<const Backend> make_cpu_backend(cpu::Isa isa) {
  if ((isa & cpu::processor_isa()) != isa)
    fail(ErrorCode::Unavailable, "this processor lacks a feature of that instruction set");
  return std::make_shared<cpu::CpuBackend>(isa);
}

}  // namespace tael
