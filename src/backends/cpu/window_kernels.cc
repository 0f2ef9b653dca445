// Kernels for Unfold, Pool and Depthwise. A product reads its windows by itself.

#include <algorithm>
#include <cstring>

#include "backends/cpu/epilogue_runner.h"
#include "backends/cpu/kernels.h"
#include "backends/cpu/simd_windows.h"
#include "base/arithmetic.h"
#include "ops/matmul.h"
#include "ops/reduce.h"

namespace tael::cpu {
namespace {

// Shares out the windows, and hands them over in stretches.
class StretchKernel : public Kernel {
 public:
  void run(const KernelCall& call) const final {
    if (call.outputs[0].shape.elements() == 0) return;
    const WindowGrid grid(node_, call.inputs[0].shape, call.symbols);
    share_work(call, grid.windows(), 4 * grid.taps() * grid.channels(), scratch_bytes(),
               [&](int64_t first, int64_t last, std::byte* scratch) {
                 for_each_stretch(grid, first, last, reinterpret_cast<Stretch::Tap*>(scratch),
                                  [&](const Stretch& stretch) {
                                    compute(call, grid, stretch, scratch + taps_bytes_);
                                  });
               });
  }

  std::string name() const final { return name_; }
  int64_t scratch_bytes() const final { return taps_bytes_ + own_scratch_bytes(); }

 protected:
  StretchKernel(const Node& node, std::string name)
      : node_(node),
        name_(std::move(name)),
        taps_bytes_(round_up(window_of(node).taps() * sizeof(Stretch::Tap), 64)) {}

  virtual int64_t own_scratch_bytes() const { return 0; }
  virtual void compute(const KernelCall& call, const WindowGrid& grid, const Stretch& stretch,
                       std::byte* scratch) const = 0;

 private:
  const Node& node_;
  std::string name_;
  int64_t taps_bytes_;
};

class UnfoldKernel final : public StretchKernel {
 public:
  explicit UnfoldKernel(const Node& node)
      : StretchKernel(node, window_of(node).taps() == 1 ? "padded copy" : "copy of windows") {}

 private:
  void compute(const KernelCall& call, const WindowGrid& grid, const Stretch& stretch,
               std::byte* /*scratch*/) const override {
    const auto size = static_cast<int64_t>(element_size(call.inputs[0].dtype));
    const int64_t line = grid.channels() * size;
    const int64_t window = grid.taps() * line;
    const auto* x = static_cast<const std::byte*>(call.inputs[0].data);
    auto* out = static_cast<std::byte*>(call.outputs[0].data) + stretch.first * window;
    if (std::ssize(stretch.taps) < grid.taps()) std::memset(out, 0, stretch.count * window);
    const bool is_one_piece = grid.taps() == 1 && stretch.step == grid.channels();
    for (int64_t i = 0; i < (is_one_piece ? 1 : stretch.count); ++i, out += window) {
      for (const Stretch::Tap tap : stretch.taps) {
        std::memcpy(out + tap.number * line, x + (tap.offset + i * stretch.step) * size,
                    is_one_piece ? stretch.count * line : line);
      }
    }
  }
};

class PoolKernel final : public StretchKernel {
 public:
  PoolKernel(const Node& node, Isa isa)
      : StretchKernel(node, fmt::format("pooling, {}", isa_name(isa))),
        pool_(reduction_of(node) == Reduction::Sum ? window_ops(isa).sum : window_ops(isa).max) {}

 private:
  void compute(const KernelCall& call, const WindowGrid& grid, const Stretch& stretch,
               std::byte* /*scratch*/) const override {
    pool_(stretch, static_cast<const float*>(call.inputs[0].data), grid.channels(),
          static_cast<float*>(call.outputs[0].data) + stretch.first * grid.channels());
  }

  WindowOps::Pool pool_;
};

// With an epilogue, scratch holds the sums of a few windows and then the epilogue's own.
class DepthwiseKernel final : public StretchKernel {
 public:
  DepthwiseKernel(const Graph& graph, const Node& node, Isa isa)
      : StretchKernel(node, fmt::format("depthwise convolution{}, {}",
                                        epilogue_of(node) ? " with epilogue" : "", isa_name(isa))),
        ops_(window_ops(isa)),
        sums_bytes_(kWindowsAtOnce * graph.type(node.outputs[0]).dims.back().constant() *
                    sizeof(float)) {
    if (epilogue_of(node) != nullptr) epilogue_.emplace(graph, node, isa);
  }

 private:
  static constexpr int64_t kWindowsAtOnce = 16;

  int64_t own_scratch_bytes() const override {
    return epilogue_ ? sums_bytes_ + epilogue_->scratch_bytes() : 0;
  }

  void compute(const KernelCall& call, const WindowGrid& grid, const Stretch& stretch,
               std::byte* scratch) const override {
    const auto floats = [&](int input) {
      return static_cast<const float*>(call.inputs[input].data);
    };
    const int64_t channels = grid.channels();
    if (!epilogue_) {
      return ops_.depthwise(stretch, floats(0), channels, floats(1), floats(2),
                            static_cast<float*>(call.outputs[0].data) + stretch.first * channels);
    }
    auto* sums = reinterpret_cast<float*>(scratch);
    for (int64_t done = 0; done < stretch.count; done += kWindowsAtOnce) {
      Stretch few = stretch;
      few.count = std::min(kWindowsAtOnce, stretch.count - done);
      ops_.depthwise(few, floats(0) + done * stretch.step, channels, floats(1), floats(2), sums);
      for (int64_t at = 0; at < channels; at += FormulaRunner::kChunk) {
        epilogue_->apply(call,
                         {sums + at, channels, stretch.first + done, few.count, at,
                          std::min(FormulaRunner::kChunk, channels - at)},
                         scratch + sums_bytes_);
      }
    }
  }

  const WindowOps& ops_;
  int64_t sums_bytes_;
  std::optional<EpilogueRunner> epilogue_;
};

}  // namespace

std::unique_ptr<Kernel> make_unfold_kernel(const Graph& /*graph*/, const Node& node, Isa /*isa*/) {
  return std::make_unique<UnfoldKernel>(node);
}

std::unique_ptr<Kernel> make_pool_kernel(const Graph& graph, const Node& node, Isa isa) {
  if (graph.type(node.inputs[0]).dtype != DType::F32) return nullptr;
  return std::make_unique<PoolKernel>(node, isa);
}

std::unique_ptr<Kernel> make_depthwise_kernel(const Graph& graph, const Node& node, Isa isa) {
  return std::make_unique<DepthwiseKernel>(graph, node, isa);
}

}  // namespace tael::cpu
