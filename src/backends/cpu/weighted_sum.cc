#include "backends/cpu/weighted_sum.h"

#include <algorithm>
#include <optional>

#include "backends/cpu/kernels.h"
#include "backends/cpu/simd_lines.h"
#include "compiler/passes.h"
#include "compiler/uses.h"
#include "ops/map.h"
#include "ops/movement.h"
#include "ops/reduce.h"

namespace tael::cpu {
namespace {

// Where the lines lie in a value that they were sliced from: `groups` sums' worth at `offset`, and
// then again every `stride` elements.
struct Stretches {
  int64_t offset = 0;
  int64_t groups = 1;
  int64_t stride = 0;
};

// Takes the lines, or what they were sliced from, and then their factors.
class WeightedSumKernel final : public Kernel {
 public:
  WeightedSumKernel(const Node& node, Isa isa)
      : axis_(static_cast<int>(node.get<int64_t>("axis"))), isa_(isa), ops_(line_ops(isa)) {
    if (node.find("stretches") == nullptr) return;
    const auto& numbers = node.get<std::vector<int64_t>>("stretches");
    sliced_ = Stretches{numbers[0], numbers[1], numbers[2]};
  }

  void run(const KernelCall& call) const override {
    AxisSplit split = split_at(call.outputs[0].shape, axis_);
    split.extent = call.inputs[1].shape[axis_];
    const auto* x = static_cast<const float*>(call.inputs[0].data);
    const auto* factors = static_cast<const float*>(call.inputs[1].data);
    auto* totals = static_cast<float*>(call.outputs[0].data);
    const int64_t size = split.extent * split.inner;
    const Stretches lines = sliced_.value_or(Stretches{.stride = size});
    share_work(call, split.outer, 16 * size, 0, [&](int64_t first, int64_t last, std::byte*) {
      for (int64_t outer = first; outer < last; ++outer) {
        const int64_t at =
            lines.offset + outer / lines.groups * lines.stride + outer % lines.groups * size;
        ops_.sum_weighted_lines(x + at, factors + outer * split.extent, split.extent, split.inner,
                                totals + outer * split.inner);
      }
    });
  }

  std::string name() const override { return fmt::format("weighted sum, {}", isa_name(isa_)); }

 private:
  int axis_;
  std::optional<Stretches> sliced_;
  Isa isa_;
  const LineOps& ops_;
};

bool is_product_of_its_inputs(const Node& node) {
  if (node.op != kMap.name || node.inputs.size() != 2) return false;
  const auto& terms = node.get<Formula>("formula").terms;
  return terms.size() == 3 && terms[2].op == ScalarOp::Multiply && terms[2].dtype == DType::F32 &&
         terms[0].op == ScalarOp::Input && terms[1].op == ScalarOp::Input &&
         terms[0].args[0] != terms[1].args[0] && terms[2].args[0] != terms[2].args[1];
}

// Has the sum read its lines from the value that they are a slice of, which spares their copy.
void read_through_slice(const Graph& graph, const Uses& uses, Node& sum) {
  const Dims& lines = graph.type(sum.inputs[0]).dims;
  const Dim size = product(std::span(lines).subspan(sum.get<int64_t>("axis")));
  int producer = uses.producer(sum.inputs[0]);
  while (producer != Uses::kNone && graph.nodes[producer].op == kReshape.name)
    producer = uses.producer(graph.nodes[producer].inputs[0]);
  if (producer == Uses::kNone) return;
  const Node& slice = graph.nodes[producer];
  if (slice.op != kSlice.name || slice.get<int64_t>("step") != 1) return;

  const auto from_axis = [&](ValueId id) {
    return product(std::span(graph.type(id).dims).subspan(slice.get<int64_t>("axis")));
  };
  const Dim offset = strided_view(graph, slice)->offset;
  const Dim taken = from_axis(slice.outputs[0]);
  const Dim stride = from_axis(slice.inputs[0]);
  if (!std::ranges::all_of(std::array{size, offset, taken, stride}, &Dim::is_constant) ||
      size == 0 || taken == 0 || taken.constant() % size.constant() != 0)
    return;
  sum.inputs[0] = slice.inputs[0];
  sum.set("stretches",
          std::vector{offset.constant(), taken.constant() / size.constant(), stride.constant()});
}

}  // namespace

void fuse_weighted_sums(Graph& graph) {
  const Uses uses(graph);
  for (const Node& product : graph.nodes) {
    const int reader =
        is_product_of_its_inputs(product) ? uses.only_reader(product.outputs[0]) : Uses::kNone;
    if (reader == Uses::kNone) continue;
    Node& sum = graph.nodes[reader];
    if (sum.op != kReduce.name || reduction_of(sum) != Reduction::Sum) continue;
    const Dims& lines = graph.type(product.outputs[0]).dims;
    const int64_t axis = sum.get<int64_t>("axis");
    if (axis + 1 == std::ssize(lines)) continue;  // Along the last axis, the order is another.
    Dims factors = lines;
    std::fill(factors.begin() + axis + 1, factors.end(), 1);

    std::vector<ValueId> inputs = product.inputs;
    if (graph.type(inputs[0]).dims != lines) std::ranges::reverse(inputs);
    if (graph.type(inputs[0]).dims != lines || graph.type(inputs[1]).dims != factors) continue;
    sum.op = "WeightedSum";
    sum.inputs = inputs;
    absorb_layers(sum, product);
    read_through_slice(graph, uses, sum);
  }
  remove_dead_code(graph);
}

std::unique_ptr<Kernel> make_weighted_sum_kernel(const Graph& /*graph*/, const Node& node,
                                                 Isa isa) {
  return std::make_unique<WeightedSumKernel>(node, isa);
}

}  // namespace tael::cpu
