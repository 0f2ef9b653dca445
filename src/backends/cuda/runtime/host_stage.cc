#include "backends/cpu/kernels.h"
#include "backends/cpu/strided_views.h"
#include "backends/cuda/runtime/stage.h"
#include "base/clock.h"
#include "engine/profile.h"
#include "ops/tokens.h"

namespace tael::cuda {
namespace {

using HostKernels = std::vector<std::unique_ptr<cpu::Kernel>>;  // By node.

StepInfo describe_host_step(const Graph& graph, const Node& node, const cpu::Kernel& kernel) {
  return {node.name, node.layers, graph.type(node.outputs[0]), "on the host: " + kernel.name(),
          kernel.is_tuned()};
}

class HostContext : public StageContext {
 public:
  HostContext(const Segment& segment, const HostKernels& kernels)
      : segment_(segment), kernels_(kernels) {
    for (const Node& node : segment.graph.nodes) {
      inputs_.reserve(node.inputs.size());
      outputs_.reserve(node.outputs.size());
    }
  }

  void run(const StageCall& call) override {
    const Graph& graph = segment_.graph;
    const auto view = [&](ValueId id) -> MutableTensorView {
      return {graph.type(id).dtype, evaluate(graph.type(id).dims, call.symbols), call.values[id]};
    };
    for (size_t index = 0; index < kernels_.size(); ++index) {
      const Node& node = graph.nodes[index];
      inputs_.clear();
      outputs_.clear();
      for (const ValueId id : node.inputs)
        inputs_.push_back(graph.constant(id) != nullptr ? graph.constant(id)->view() : view(id));
      for (const ValueId id : node.outputs) outputs_.push_back(view(id));
      const auto reject = [&](int input, int64_t element) {
        record_fault(segment_.layout, node, input, element, call.symbols, call.faults);
      };
      const cpu::Kernel& kernel = *kernels_[index];
      const size_t scratch_bytes = kernel.shaped_scratch_bytes(call.symbols) * call.threads.size();
      if (scratch_bytes > scratch_.size()) scratch_ = Buffer::allocate(scratch_bytes);
      const TimePoint start = call.profile != nullptr ? Clock::now() : TimePoint();
      kernel.run({{inputs_, outputs_, call.symbols, graph.run_length, reject},
                  scratch_.data(),
                  call.threads});
      if (call.profile != nullptr) {
        const double seconds = to_seconds(Clock::now() - start);
        // The GPU's peaks say nothing of this step, so it is given no work.
        call.profile->add(&node, [&] { return describe_host_step(graph, node, kernel); }, seconds,
                          {});
      }
      if (node.op == kLiveTokens.name)
        call.symbols[segment_.tokens->index] = outputs_[0].values<int64_t>().back();
    }
  }

 private:
  const Segment& segment_;
  const HostKernels& kernels_;
  Buffer scratch_;
  std::vector<TensorView> inputs_;
  std::vector<MutableTensorView> outputs_;
};

class HostStage : public Stage {
 public:
  explicit HostStage(Segment segment) : segment_(std::move(segment)) {
    cpu::give_copies_their_views(segment_.graph);
    for (const Node& node : segment_.graph.nodes)
      kernels_.push_back(cpu::make_kernel(segment_.graph, node, cpu::default_isa()));
  }

  std::unique_ptr<StageContext> make_context() const override {
    return std::make_unique<HostContext>(segment_, kernels_);
  }

  std::vector<StepInfo> steps() const override {
    std::vector<StepInfo> steps;
    for (const Node& node : segment_.graph.nodes)
      steps.push_back(describe_host_step(segment_.graph, node, *kernels_[steps.size()]));
    return steps;
  }

 private:
  Segment segment_;
  HostKernels kernels_;
};

}  // namespace

std::unique_ptr<Stage> make_host_stage(Segment segment) {
  return std::make_unique<HostStage>(std::move(segment));
}

}  // namespace tael::cuda
