#include "service/scheduled_models.h"

#include <future>

#include "base/error.h"
#include "ops/forest.h"
#include "serving/engine_model.h"

namespace tael::service {
namespace {

// A batch shares the cost of a launch on a GPU, and on the CPU that of reading weights which do not
// stay in a core's cache. A forest reads few of its weights for a row.
bool gains_from_batches(const Engine& engine) {
  constexpr int64_t kBytesInCache = 2 << 20;
  const auto is_forest = [](const Node& node) { return node.op == kForest.name; };
  return engine.batches_rows() && (engine.device().kind == Device::Kind::Cuda ||
                                   (serving::weight_bytes(engine) > kBytesInCache &&
                                    std::ranges::none_of(engine.graph().nodes, is_forest)));
}

class ScheduledModel final : public decision::SharedModel {
 public:
  ScheduledModel(const std::shared_ptr<const Engine>& engine, const serving::Tenancy& tenancy,
                 std::shared_ptr<serving::WorkerPools> pools, int threads, int64_t most_rows) {
    const auto config =
        serving::ModelConfig::for_plain_file("decision", "model").completed_from(*engine);
    serving::ModelPlan plan = config.plan("");
    plan.batching.max_rows = most_rows;
    serving::allow_padding(*engine, plan.batching);
    serving::Binding binding(plan, *engine, false);
    // With two on a GPU, one batch is copied while the other runs.
    const int workers = engine->device().kind == Device::Kind::Cuda ? 2 : threads;
    model_ = std::make_unique<serving::EngineModel>(
        serving::Model::Identity{config}, plan, std::move(binding),
        std::vector(workers, serving::WorkerPlan{{engine}}), tenancy, std::move(pools), "");
  }

  bool run(std::span<const TensorView> inputs,
           FunctionRef<void(std::span<const TensorView>)> take) override {
    AwaitedRequest request;
    request.inputs.assign(inputs.begin(), inputs.end());
    const std::future<void> done = request.done.get_future();
    if (!model_->submit(request, true)) done.wait();
    if (request.status.code == Status::Unavailable)
      throw Error(ErrorCode::Unavailable, request.status.message);
    if (request.status.ok()) take(request.outputs);
    return request.status.ok();
  }

  Counts counts() const override {
    const ModelCounts counts = model_->stats()->snapshot();
    return {counts.rows, counts.executions(), counts.values_out_of_range};
  }

 private:
  struct AwaitedRequest final : serving::Request {
    // The request may be gone as soon as the promise is kept.
    void on_done() override { std::promise(std::move(done)).set_value(); }
    std::promise<void> done;
  };

  std::unique_ptr<serving::Model> model_;
};

}  // namespace

decision::ShareModel schedule_large_models(const DecisionOptions& options) {
  if (options.max_batch == 1) return nullptr;
  // A decision has had its tenant's turn by now, and no tier's goal may refuse it halfway.
  static const serving::Tenancy tenancy;
  const auto pools = std::make_shared<serving::WorkerPools>(tenancy, options.threads);
  return [pools, threads = options.threads,
          most_rows = options.max_batch](const std::shared_ptr<const Engine>& engine) {
    return gains_from_batches(*engine)
               ? std::make_shared<ScheduledModel>(engine, tenancy, pools, threads, most_rows)
               : nullptr;
  };
}

}  // namespace tael::service
