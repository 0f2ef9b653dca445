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

// Shares out the windows, which a kernel then takes in stretches.
class StretchKernel : public Kernel {
 public:
  void run(const KernelCall& call) const final {
    if (call.outputs[0].shape.elements() == 0) return;
    const WindowGrid grid(node_, call.inputs[0].shape, call.symbols);
    share_work(call, grid.windows(), 4 * grid.taps() * grid.channels(), scratch_bytes(),
               [&](int64_t first, int64_t last, std::byte* scratch) {
                 compute(call, {grid, first, last, reinterpret_cast<Stretch::Tap*>(scratch)},
                         scratch + taps_bytes_);
               });
  }

  std::string name() const final { return name_; }
  int64_t scratch_bytes() const final { return taps_bytes_ + own_scratch_bytes(); }

 protected:
  StretchKernel(const Node& node, std::string name)
      : node_(node),
        name_(std::move(name)),
        taps_bytes_(round_up(window_of(node).taps() * sizeof(Stretch::Tap), 64)) {}

  // The windows from `first` up to `last`.
  struct Windows {
    const WindowGrid& grid;
    int64_t first;
    int64_t last;
    Stretch::Tap* room;

    void for_each(FunctionRef<void(const Stretch&)> visit) const {
      for_each_stretch(grid, first, last, room, visit);
    }
  };

  virtual int64_t own_scratch_bytes() const { return 0; }
  virtual void compute(const KernelCall& call, const Windows& windows,
                       std::byte* scratch) const = 0;

 private:
  const Node& node_;
  std::string name_;
  int64_t taps_bytes_;
};

// An Unfold of single taps a step apart only pads or trims, so it is done a whole line of the last
// axis at a time.
class PadKernel final : public Kernel {
 public:
  explicit PadKernel(const Node& node) : node_(node) {}

  void run(const KernelCall& call) const override {
    if (call.outputs[0].shape.elements() == 0) return;
    const WindowGrid grid(node_, call.inputs[0].shape, call.symbols);
    const WindowGrid::Axis along = grid.axes().back();
    const int64_t size = grid.channels() * element_size(call.inputs[0].dtype);
    const int64_t front = std::clamp<int64_t>(along.before, 0, along.count);
    const int64_t back = std::clamp(along.before + along.extent, front, along.count);
    const auto* x = static_cast<const std::byte*>(call.inputs[0].data);
    const auto pad_lines = [&](int64_t first, int64_t last, std::byte* /*scratch*/) {
      for (int64_t line = first; line < last; ++line) {
        auto* out = static_cast<std::byte*>(call.outputs[0].data) + line * along.count * size;
        const auto from = back > front ? grid.line_at(line * along.count + front, 0) : std::nullopt;
        const int64_t end = from ? back : front;
        std::memset(out, 0, front * size);
        if (from) std::memcpy(out + front * size, x + *from * size, (end - front) * size);
        std::memset(out + end * size, 0, (along.count - end) * size);
      }
    };
    share_work(call, grid.windows() / along.count, along.count * size, 0, pad_lines);
  }

  std::string name() const override { return "padded copy"; }

 private:
  const Node& node_;
};

class UnfoldKernel final : public StretchKernel {
 public:
  UnfoldKernel(const Node& node, CopyMatrix copy)
      : StretchKernel(node, "copy of windows"), copy_(copy) {}

 private:
  void compute(const KernelCall& call, const Windows& windows,
               std::byte* /*scratch*/) const override {
    const auto size = static_cast<int64_t>(element_size(call.inputs[0].dtype));
    const int64_t channels = windows.grid.channels();
    const int64_t window = windows.grid.taps() * channels;
    const auto* x = static_cast<const std::byte*>(call.inputs[0].data);
    windows.for_each([&](const Stretch& stretch) {
      auto* out = static_cast<std::byte*>(call.outputs[0].data) + stretch.first * window * size;
      if (std::ssize(stretch.taps) < windows.grid.taps())
        std::memset(out, 0, stretch.count * window * size);
      // Taps that are neighbours, in the input and in the window, are copied as one.
      for (auto tap = stretch.taps.begin(); tap != stretch.taps.end();) {
        const Stretch::Tap first = *tap;
        int64_t count = 1;
        while (++tap != stretch.taps.end() && tap->number == first.number + count &&
               tap->offset == first.offset + count * channels)
          ++count;
        const int64_t columns = count * channels;
        const bool is_one_piece = columns == window && columns == stretch.step;
        copy_({x + first.offset * size, stretch.step, 1, out + first.number * channels * size,
               window, is_one_piece ? 1 : stretch.count,
               is_one_piece ? stretch.count * columns : columns});
      }
    });
  }

  CopyMatrix copy_;
};

class PoolKernel final : public StretchKernel {
 public:
  PoolKernel(const Node& node, Isa isa)
      : StretchKernel(node, fmt::format("pooling, {}", isa_name(isa))),
        pool_(reduction_of(node) == Reduction::Sum ? window_ops(isa).sum : window_ops(isa).max) {}

 private:
  void compute(const KernelCall& call, const Windows& windows,
               std::byte* /*scratch*/) const override {
    const int64_t channels = windows.grid.channels();
    windows.for_each([&](const Stretch& stretch) {
      pool_(stretch, static_cast<const float*>(call.inputs[0].data), channels,
            static_cast<float*>(call.outputs[0].data) + stretch.first * channels);
    });
  }

  WindowOps::Pool pool_;
};

// With an epilogue, scratch holds the sums of some windows and then the epilogue's own.
class DepthwiseKernel final : public StretchKernel {
 public:
  DepthwiseKernel(const Graph& graph, const Node& node, Isa isa)
      : StretchKernel(node, fmt::format("depthwise convolution{}, {}",
                                        epilogue_of(node) ? " with epilogue" : "", isa_name(isa))),
        ops_(window_ops(isa)),
        channels_(graph.type(node.outputs[0]).dims.back().constant()),
        windows_at_once_(round_up(ceil_div(kSumsAtOnce, std::max<int64_t>(channels_, 1)), 16)) {
    if (epilogue_of(node) != nullptr) epilogue_.emplace(graph, node, isa);
  }

 private:
  static constexpr int64_t kSumsAtOnce = 2048;

  int64_t sums_bytes() const { return windows_at_once_ * channels_ * sizeof(float); }
  int64_t own_scratch_bytes() const override {
    return epilogue_ ? sums_bytes() + epilogue_->scratch_bytes() : 0;
  }

  void convolve(const KernelCall& call, const Windows& windows, float* sums) const {
    const auto floats = [&](int input) {
      return static_cast<const float*>(call.inputs[input].data);
    };
    windows.for_each([&](const Stretch& stretch) {
      ops_.depthwise(stretch, floats(0), channels_, floats(1), floats(2),
                     sums + (stretch.first - windows.first) * channels_);
    });
  }

  void compute(const KernelCall& call, const Windows& windows, std::byte* scratch) const override {
    if (!epilogue_) {
      return convolve(call, windows,
                      static_cast<float*>(call.outputs[0].data) + windows.first * channels_);
    }
    auto* sums = reinterpret_cast<float*>(scratch);
    for (Windows few = windows; few.first < windows.last; few.first = few.last) {
      few.last = std::min(few.first + windows_at_once_, windows.last);
      convolve(call, few, sums);
      for (int64_t at = 0; at < channels_; at += FormulaRunner::kChunk) {
        epilogue_->apply(call,
                         {sums + at, channels_, few.first, few.last - few.first, at,
                          std::min(FormulaRunner::kChunk, channels_ - at)},
                         scratch + sums_bytes());
      }
    }
  }

  const WindowOps& ops_;
  int64_t channels_;
  int64_t windows_at_once_;
  std::optional<EpilogueRunner> epilogue_;
};

}  // namespace

std::unique_ptr<Kernel> make_unfold_kernel(const Graph& graph, const Node& node, Isa isa) {
  const auto only_pads = [](const Window::Axis& axis) {
    return axis.size == 1 && axis.stride == 1;
  };
  if (std::ranges::all_of(window_of(node).axes, only_pads))
    return std::make_unique<PadKernel>(node);
  return std::make_unique<UnfoldKernel>(
      node, matrix_copier(element_size(graph.type(node.outputs[0]).dtype), isa));
}

std::unique_ptr<Kernel> make_pool_kernel(const Graph& graph, const Node& node, Isa isa) {
  if (graph.type(node.inputs[0]).dtype != DType::F32) return nullptr;
  return std::make_unique<PoolKernel>(node, isa);
}

std::unique_ptr<Kernel> make_depthwise_kernel(const Graph& graph, const Node& node, Isa isa) {
  return std::make_unique<DepthwiseKernel>(graph, node, isa);
}

}  // namespace tael::cpu
