// Scatter as graph networks use it: each index sends a whole line of floats to be merged into a
// node's line. Highway compiles this file once for each instruction set.

#include <algorithm>
#include <array>

#include "backends/cpu/kernels.h"
#include "backends/cpu/simd_targets.h"
#include "ops/scalar_math.h"
#include "ops/scatter.h"

// clang-format off
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/simd_scatter.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace tael::cpu::HWY_NAMESPACE {
namespace {

template <Merge kMerge>
HWY_INLINE float merged(float there, float update) {
  if constexpr (kMerge == Merge::Add) return there + update;
  if constexpr (kMerge == Merge::Multiply) return there * update;
  if constexpr (kMerge == Merge::Min) return math::minimum(there, update);
  if constexpr (kMerge == Merge::Max) return math::maximum(there, update);
  return update;
}

// A width of 0 stands for any other than those that get a loop of their own.
template <int kWidth, Merge kMerge>
bool merge_lines_of(const AxisSplit& x, std::span<const int64_t> indices, const float* updates,
                    float* result) {
  const int64_t width = kWidth > 0 ? kWidth : x.inner;
  const int64_t extent = x.extent;
  for (const int64_t given : indices) {
    const int64_t index = given < 0 ? given + extent : given;
    if (index < 0 || index >= extent) return false;
    float* __restrict line = result + index * width;
#pragma GCC ivdep
    for (int64_t i = 0; i < width; ++i) line[i] = merged<kMerge>(line[i], updates[i]);
    updates += width;
  }
  return true;
}

template <Merge kMerge>
decltype(&merge_lines_of<0, kMerge>) loop_for_width(int64_t width) {
  switch (width) {
    case 1: return merge_lines_of<1, kMerge>;
    case 2: return merge_lines_of<2, kMerge>;
    case 4: return merge_lines_of<4, kMerge>;
    case 8: return merge_lines_of<8, kMerge>;
    default: return merge_lines_of<0, kMerge>;
  }
}

}  // namespace

// Stops, and returns false, at an index that is out of range.
bool merge_lines(Merge merge, const AxisSplit& x, std::span<const int64_t> indices,
                 const float* updates, float* result) {
  // In the order of Merge.
  constexpr std::array kChoosers{loop_for_width<Merge::Replace>, loop_for_width<Merge::Add>,
                                 loop_for_width<Merge::Multiply>, loop_for_width<Merge::Min>,
                                 loop_for_width<Merge::Max>};
  return kChoosers[static_cast<size_t>(merge)](x.inner)(x, indices, updates, result);
}

}  // namespace tael::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tael::cpu {
namespace {

class ScatterKernel final : public Kernel {
 public:
  ScatterKernel(const Node& node, Isa isa)
      : node_(node),
        isa_(isa),
        axis_(static_cast<int>(node.get<int64_t>("axis"))),
        merge_(merge_of(node)) {}

  void run(const KernelCall& call) const override {
    const AxisSplit x = split_at(call.inputs[0].shape, axis_);
    const AxisSplit places = split_at(call.inputs[1].shape, axis_);
    const std::span<const int64_t> indices = call.inputs[1].values<int64_t>();
    const float* updates = call.inputs[2].values<float>().data();
    float* result = call.outputs[0].values<float>().data();
    std::ranges::copy(call.inputs[0].values<float>(), result);
    for (int64_t outer = 0; outer < x.outer; ++outer) {
      const auto own =
          indices.subspan(places.outer == 1 ? 0 : outer * places.extent, places.extent);
      // The plain definition knows which row a bad index fails.
      if (!TAEL_FOR_ISA(isa_, merge_lines)(merge_, x, own,
                                           updates + outer * places.extent * x.inner,
                                           result + outer * x.extent * x.inner))
        return kScatter.evaluate(node_, call);
    }
  }

  std::string name() const override { return fmt::format("scatter of lines, {}", isa_name(isa_)); }

 private:
  const Node& node_;
  Isa isa_;
  int axis_;
  Merge merge_;
};

}  // namespace

std::unique_ptr<Kernel> make_scatter_kernel(const Graph& graph, const Node& node, Isa isa) {
  const Dims& places = graph.type(node.inputs[1]).dims;
  const bool sends_lines = product(std::span(places).subspan(node.get<int64_t>("axis") + 1)) == 1;
  if (!sends_lines || graph.type(node.outputs[0]).dtype != DType::F32) return nullptr;
  return std::make_unique<ScatterKernel>(node, isa);
}

}  // namespace tael::cpu
#endif
