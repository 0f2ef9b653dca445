#include "backends/reference/reference_backend.h"

#include <algorithm>

#include "compiler/memory_plan.h"
#include "ops/op.h"

namespace tael {
namespace {

class ReferenceContext final : public Context {
 public:
  explicit ReferenceContext(const Graph& graph) : graph_(graph), layout_(find_row_layout(graph)) {}

  void run(const Call& call) override {
    std::vector<TensorView> values(graph_.values.size());
    for (ValueId id = 0; id < std::ssize(values); ++id) {
      if (const Tensor* constant = graph_.constant(id)) values[id] = constant->view();
    }
    for (size_t index = 0; index < call.inputs.size(); ++index) {
      const ValueId id = graph_.inputs[index].value;
      values[id] = {graph_.type(id).dtype, evaluate(graph_.type(id).dims, call.symbols),
                    call.inputs[index]};
    }

    std::vector<Tensor> computed;  // Nothing is reused, so no plan can be at fault.
    for (const Node& node : graph_.nodes) {
      std::vector<TensorView> inputs(node.inputs.size());
      std::ranges::transform(node.inputs, inputs.begin(), [&](ValueId id) { return values[id]; });
      std::vector<MutableTensorView> outputs;
      for (const ValueId id : node.outputs) {
        Tensor& result = computed.emplace_back(graph_.type(id).dtype,
                                               evaluate(graph_.type(id).dims, call.symbols));
        values[id] = outputs.emplace_back(result.mutable_view());
      }
      const auto reject = [&](int input, int64_t element) {
        record_fault(layout_, node, input, element, call.symbols, call.faults);
      };
      find_op(node.op).evaluate(node, {inputs, outputs, call.symbols, graph_.run_length, reject});
    }

    for (size_t index = 0; index < call.outputs.size(); ++index) {
      const TensorView& result = values[graph_.outputs[index].value];
      std::copy_n(static_cast<const std::byte*>(result.data), byte_size(result.dtype, result.shape),
                  static_cast<std::byte*>(call.outputs[index]));
    }
  }

 private:
  const Graph& graph_;
  std::optional<RowLayout> layout_;
};

class ReferenceProgram final : public Program {
 public:
  explicit ReferenceProgram(Graph graph) : graph_(std::move(graph)) {}

  std::unique_ptr<Context> make_context(int /*threads*/) const override {
    return std::make_unique<ReferenceContext>(graph_);
  }

  std::vector<StepInfo> steps() const override {
    std::vector<StepInfo> steps;
    steps.reserve(graph_.nodes.size());
    for (const Node& node : graph_.nodes)
      steps.push_back(
          {node.name, node.layers, graph_.type(node.outputs[0]), "reference " + node.op});
    return steps;
  }

  MemoryUse memory_use(Symbols symbols) const override {
    MemoryUse use{.scratch_bytes = plan_memory(graph_, symbols).unshared_bytes};
    for (const Value& value : graph_.values)
      use.weight_bytes += value.constant ? value.constant->buffer().size() : 0;
    return use;
  }

 private:
  Graph graph_;
};

class ReferenceBackend final : public Backend {
 public:
  Device device() const override { return {Device::Kind::Reference}; }
  std::string description() const override { return "reference"; }
  std::unique_ptr<Program> compile(Graph graph) const override {
    return std::make_unique<ReferenceProgram>(std::move(graph));
  }
};

}  // namespace

std::shared_ptr<const Backend> make_reference_backend() {
  return std::make_shared<ReferenceBackend>();
}

}  // namespace tael
