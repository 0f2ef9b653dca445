#include <algorithm>
#include <memory>

#include "backends/cpu/formula_runner.h"
#include "backends/cpu/kernels.h"
#include "backends/cpu/strided_reader.h"
#include "base/arithmetic.h"

namespace tael::cpu {
namespace {

// Scratch holds the runner's slots, a slot for each input, and then a reader and a pointer for
// each.
class MapKernel final : public Kernel {
 public:
  MapKernel(const Graph& graph, const Node& node, Isa isa)
      : runner_(node.get<Formula>("formula"), isa),
        term_count_(std::ssize(node.get<Formula>("formula").terms)),
        isa_(isa) {
    for (int input = 0; input < std::ssize(node.inputs); ++input) {
      const TensorType& type = graph.type(node.inputs[input]);
      const OperandView view(node, input);
      const bool is_whole = view.is_dense() && type.dims == graph.type(node.outputs[0]).dims;
      const size_t size = element_size(type.dtype);
      inputs_.push_back({view, is_whole ? nullptr : matrix_copier(size, isa), size});
      broadcasts_ |= !is_whole;
    }
  }

  void run(const KernelCall& call) const override {
    const int64_t elements = call.outputs[0].shape.elements();
    if (elements == 0) return;
    const int64_t chunk = chunk_for(call.outputs[0].shape);
    share_work(call, ceil_div(elements, chunk), 4 * chunk * term_count_, scratch_bytes(),
               [&](int64_t first, int64_t last, std::byte* scratch) {
                 run_elements(call, first * chunk, std::min(last * chunk, elements), chunk,
                              scratch);
               });
  }

  std::string name() const override {
    return fmt::format("formula of {} terms, {}", term_count_, isa_name(isa_));
  }

  int64_t scratch_bytes() const override {
    constexpr int64_t kEachInput =
        FormulaRunner::kSlotStride + sizeof(StridedReader) + sizeof(void*);
    return round_up(runner_.scratch_bytes() + std::ssize(inputs_) * kEachInput, 64);
  }

 private:
  struct Source {
    OperandView view;
    CopyMatrix copy;  // Null for an input that lies as the output does.
    size_t element_size;
  };

  // Whole lines, so that an input which repeats for each is the same in every chunk.
  int64_t chunk_for(const Shape& shape) const {
    int64_t line = 1;
    for (size_t axis = shape.rank(); broadcasts_ && axis-- > 0;) {
      if (line * shape[axis] > FormulaRunner::kChunk) break;
      line *= shape[axis];
    }
    return FormulaRunner::kChunk / line * line;
  }

  void run_elements(const KernelCall& call, int64_t start, int64_t end, int64_t chunk,
                    std::byte* scratch) const {
    const MutableTensorView& out = call.outputs[0];
    std::byte* spares = scratch + runner_.scratch_bytes();
    auto* readers =
        reinterpret_cast<StridedReader*>(spares + inputs_.size() * FormulaRunner::kSlotStride);
    auto* chunks = reinterpret_cast<const void**>(readers + inputs_.size());
    for (size_t i = 0; i < inputs_.size(); ++i) {
      if (inputs_[i].copy != nullptr)
        std::construct_at(readers + i, inputs_[i].view.at(call, out.shape), inputs_[i].copy);
    }
    const size_t size = element_size(out.dtype);
    for (; start < end; start += chunk) {
      const int64_t count = std::min(chunk, end - start);
      for (size_t i = 0; i < inputs_.size(); ++i) {
        chunks[i] = inputs_[i].copy != nullptr
                        ? readers[i].read(start, count, spares + i * FormulaRunner::kSlotStride)
                        : static_cast<const std::byte*>(call.inputs[i].data) +
                              start * inputs_[i].element_size;
      }
      runner_.run(chunks, static_cast<std::byte*>(out.data) + start * size, count, scratch);
    }
  }

  FormulaRunner runner_;
  std::vector<Source> inputs_;
  bool broadcasts_ = false;
  int64_t term_count_;
  Isa isa_;
};

}  // namespace

std::unique_ptr<Kernel> make_map_kernel(const Graph& graph, const Node& node, Isa isa) {
  return std::make_unique<MapKernel>(graph, node, isa);
}

}  // namespace tael::cpu
