#include "backends/cpu/kernels.h"
#include "backends/cpu/strided_reader.h"
#include "ops/movement.h"

namespace tael::cpu {
namespace {

class StridedCopyKernel final : public Kernel {
 public:
  explicit StridedCopyKernel(StridedView view) : view_(std::move(view)) {}

  void run(const KernelCall& call) const override {
    const MutableTensorView& out = call.outputs[0];
    const int64_t elements = out.shape.elements();
    if (elements == 0) return;
    const auto size = static_cast<int64_t>(element_size(out.dtype));
    const auto* first_element = static_cast<const std::byte*>(call.inputs[0].data) +
                                view_.offset.evaluate(call.symbols) * size;
    const StridedReader reader(first_element, size, out.shape,
                               evaluate(view_.strides, call.symbols));
    share_work(call, elements, size, 0, [&](int64_t first, int64_t last, std::byte*) {
      reader.copy(first, last - first, static_cast<std::byte*>(out.data) + first * size);
    });
  }

  std::string name() const override { return "strided copy"; }

 private:
  StridedView view_;
};

}  // namespace

std::unique_ptr<Kernel> make_strided_copy_kernel(const Graph& graph, const Node& node,
                                                 Isa /*isa*/) {
  return std::make_unique<StridedCopyKernel>(*strided_view(graph, node));
}

}  // namespace tael::cpu
