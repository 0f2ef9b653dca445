#include "backends/cpu/cpu_backend.h"

#include <algorithm>
#include <bit>
#include <deque>

#include "backends/cpu/workspace.h"
#include "base/arithmetic.h"

namespace tael::cpu {
namespace {

// With fewer rows than this for each thread, the threads share each kernel instead.
constexpr int64_t kLeastRowsForAThread = 24;

class CpuContext final : public Context {
 public:
  CpuContext(const Schedule& schedule, int threads) : schedule_(schedule), threads_(threads) {
    for (int worker = 0; worker < threads_.size(); ++worker)
      workers_.emplace_back(schedule, worker == 0 ? threads_.size() : 1);
  }

  void reserve(Symbols symbols) override {
    if (std::ranges::equal(symbols, symbols_)) return;
    symbols_.clear();
    std::vector<int64_t>& tile = workers_[0].tile;
    tile.assign(symbols.begin(), symbols.end());
    bool several_workers = false;
    if (schedule_.layout() && symbols[kBatchSymbol] > 0) {
      const int64_t rows = symbols[kBatchSymbol];
      const int64_t best = rows == 1 ? 1 : schedule_.tile_rows(symbols);
      const int64_t share = ceil_div(rows, threads_.size());
      several_workers =
          threads_.size() > 1 && share >= std::min(best, kLeastRowsForAThread) && rows > 1;
      tile_rows_ =
          std::min(best, several_workers ? round_up(share, std::min<int64_t>(best, 16)) : rows);
      // Room for any smaller call too, however that is shared out.
      tile[kBatchSymbol] = std::min<int64_t>(best, std::bit_ceil<uint64_t>(rows));
    }
    for (Worker& worker : workers_) {
      worker.workspace.reserve(tile);
      if (!several_workers) break;
    }
    for (Worker& worker : workers_) worker.tile = tile;
    several_workers_ = several_workers;
    symbols_.assign(symbols.begin(), symbols.end());
  }

  void run(const Call& call) override {
    reserve(call.symbols);
    if (!schedule_.layout()) return workers_[0].workspace.run(call, call.symbols, 0, threads_);

    const int64_t rows = call.symbols[kBatchSymbol];
    const auto run_tile = [&](int64_t index, int worker_index) {
      Worker& worker = workers_[worker_index];
      worker.tile[kBatchSymbol] = std::min(tile_rows_, rows - index * tile_rows_);
      worker.workspace.run(call, worker.tile, index * tile_rows_,
                           several_workers_ ? worker.alone : threads_);
    };
    (several_workers_ ? threads_ : workers_[0].alone)
        .for_each(ceil_div(rows, tile_rows_), run_tile);
  }

 private:
  struct Worker {
    Worker(const Schedule& schedule, int threads) : workspace(schedule, threads) {}

    Workspace workspace;
    std::vector<int64_t> tile;  // The call's symbols, with this tile's rows.
    ThreadPool alone{1};
  };

  const Schedule& schedule_;
  ThreadPool threads_;
  std::deque<Worker> workers_;

  // How calls with `symbols_` are shared out.
  std::vector<int64_t> symbols_;
  int64_t tile_rows_ = 1;
  bool several_workers_ = false;
};

class CpuProgram final : public Program {
 public:
  CpuProgram(Graph graph, Isa isa) : schedule_(std::move(graph), isa) {}

  std::unique_ptr<Context> make_context(int threads) const override {
    return std::make_unique<CpuContext>(schedule_, threads);
  }

  std::vector<StepInfo> steps() const override {
    std::vector<StepInfo> steps;
    for (const auto& [node, kernel] : schedule_.steps()) {
      steps.push_back(
          {node->name, node->layers, schedule_.graph().type(node->outputs[0]), kernel->name()});
    }
    return steps;
  }

  MemoryUse memory_use(Symbols symbols) const override {
    std::vector<int64_t> tile(symbols.begin(), symbols.end());
    if (schedule_.layout() && tile[kBatchSymbol] > 0)
      tile[kBatchSymbol] = std::min(tile[kBatchSymbol], schedule_.tile_rows(symbols));
    return {schedule_.weight_bytes(),
            plan_memory(schedule_.graph(), tile).arena_bytes + schedule_.scratch_bytes()};
  }

 private:
  Schedule schedule_;
};

class CpuBackend final : public Backend {
 public:
  explicit CpuBackend(Isa isa) : isa_(isa) {}

  Device device() const override { return {Device::Kind::Cpu}; }
  std::string description() const override { return fmt::format("cpu ({})", isa_name(isa_)); }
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
  if (isa > cpu::supported_isas().back())
    fail(ErrorCode::Unavailable, "this processor has no {}", cpu::isa_name(isa));
  return std::make_shared<cpu::CpuBackend>(isa);
}

}  // namespace tael
