#include <algorithm>
#include <memory>

#include "backends/cpu/formula_runner.h"
#include "backends/cpu/kernels.h"
#include "backends/cpu/strided_reader.h"
#include "base/arithmetic.h"
#include "ops/strides.h"

namespace tael::cpu {
namespace {

constexpr int64_t kChunk = FormulaRunner::kChunk;

// Scratch holds the runner's slots, a slot for each input, and then a reader and a pointer for
// each.
class MapKernel final : public Kernel {
 public:
  MapKernel(const Node& node, Isa isa)
      : runner_(node.get<Formula>("formula"), isa),
        input_count_(std::ssize(node.inputs)),
        term_count_(std::ssize(node.get<Formula>("formula").terms)),
        isa_(isa) {}

  void run(const KernelCall& call) const override {
    const int64_t elements = call.outputs[0].shape.elements();
    share_work(call, ceil_div(elements, kChunk), 4 * kChunk * term_count_, scratch_bytes(),
               [&](int64_t first, int64_t last, std::byte* scratch) {
                 run_elements(call, first * kChunk, std::min(last * kChunk, elements), scratch);
               });
  }

  std::string name() const override {
    return fmt::format("formula of {} terms, {}", term_count_, isa_name(isa_));
  }

  int64_t scratch_bytes() const override {
    constexpr int64_t kEachInput =
        FormulaRunner::kSlotBytes + sizeof(StridedReader) + sizeof(void*);
    return round_up(runner_.scratch_bytes() + input_count_ * kEachInput, 64);
  }

 private:
  void run_elements(const KernelCall& call, int64_t start, int64_t end, std::byte* scratch) const {
    const MutableTensorView& out = call.outputs[0];
    std::byte* spares = scratch + runner_.scratch_bytes();
    auto* readers =
        reinterpret_cast<StridedReader*>(spares + input_count_ * FormulaRunner::kSlotBytes);
    auto* chunks = reinterpret_cast<const void**>(readers + input_count_);
    for (int64_t index = 0; index < input_count_; ++index) {
      const TensorView& input = call.inputs[index];
      std::construct_at(readers + index, input.data, element_size(input.dtype), out.shape,
                        broadcast_strides(input.shape, static_cast<int>(out.shape.rank())));
    }
    const size_t size = element_size(out.dtype);
    for (; start < end; start += kChunk) {
      const int64_t count = std::min(kChunk, end - start);
      for (int64_t index = 0; index < input_count_; ++index)
        chunks[index] =
            readers[index].read(start, count, spares + index * FormulaRunner::kSlotBytes);
      runner_.run(chunks, static_cast<std::byte*>(out.data) + start * size, count, scratch);
    }
  }

  FormulaRunner runner_;
  int64_t input_count_;
  int64_t term_count_;
  Isa isa_;
};

}  // namespace

std::unique_ptr<Kernel> make_map_kernel(const Graph& /*graph*/, const Node& node, Isa isa) {
  return std::make_unique<MapKernel>(node, isa);
}

}  // namespace tael::cpu
