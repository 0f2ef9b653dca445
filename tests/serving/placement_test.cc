// The choice of devices, with a stand-in for two GPUs that runs on the CPU.

#include "serving/placement.h"

#include <gtest/gtest.h>

#include "api/backends.h"
#include "base/strings.h"
#include "ops/normalize.h"
#include "support/errors.h"

namespace tael::serving {
namespace {

using Kind = InstanceGroup::Kind;

class PretendGpu : public Backend {
 public:
  explicit PretendGpu(int ordinal) : ordinal_(ordinal) {}

  Device device() const override { return {Device::Kind::Cuda, ordinal_}; }
  std::string description() const override { return "a stand-in"; }
  std::unique_ptr<Program> compile(Graph graph) const override {
    return make_backend({})->compile(std::move(graph));
  }

 private:
  int ordinal_;
};

std::shared_ptr<const Backend> two_gpus(const Device& device) {
  if (device.kind == Device::Kind::Cpu) return make_backend(device);
  if (device.ordinal > 1) fail(ErrorCode::Unavailable, "there is no GPU {}", device.ordinal);
  return std::make_shared<PretendGpu>(device.ordinal);
}

// "cpu+cuda:0 x2, ...": each worker's devices and threads.
std::string workers_for(const char* device, const std::vector<InstanceGroup>& groups) {
  Graph graph;
  const ValueId x = graph.add_input("x", {DType::F32, {Dim::symbol(kBatchSymbol), 3}});
  graph.outputs.push_back({"y", add_softmax(graph, x)});
  const Tenancy tenancy;
  Placement placement(two_gpus, device ? std::optional(parse_device(device)) : std::nullopt, 4,
                      tenancy);
  std::vector<std::string> workers;
  for (const WorkerPlan& worker : placement.place(graph, {}, groups)) {
    std::vector<std::string> devices;
    for (const auto& engine : worker.engines) {
      const Device& where = engine->device();
      devices.push_back(where.kind == Device::Kind::Cpu ? "c" : fmt::format("g{}", where.ordinal));
    }
    workers.push_back(join(devices, "+") +
                      (worker.threads > 1 ? fmt::format("*{}", worker.threads) : ""));
  }
  return join(workers, " ");
}

TEST(Placement, FollowsInstanceGroupsAndThenTheOperator) {
  EXPECT_EQ(workers_for(nullptr, {}), "c c c c");
  EXPECT_EQ(workers_for(nullptr, {{Kind::Cpu, 2}}), "c*2 c*2");
  EXPECT_EQ(workers_for(nullptr, {{Kind::Gpu}}), "g0 g0 g1 g1");
  EXPECT_EQ(workers_for(nullptr, {{Kind::Gpu, 1, {1}}, {Kind::Cpu}}), "g1 g1 c");
  EXPECT_EQ(workers_for("cuda:1", {}), "g1 g1");
  EXPECT_EQ(workers_for("cuda:1", {{Kind::Gpu}}), "g1 g1");
  EXPECT_EQ(workers_for("cpu", {{Kind::Gpu}}), "c*4");
  EXPECT_EQ(workers_for("auto", {}), "c+g0 c+g0 c+g0 c+g0");
  EXPECT_TRUE(test::fails_with("no GPU 2", [] { workers_for(nullptr, {{Kind::Gpu, 1, {2}}}); }));
}

}  // namespace
}  // namespace tael::serving
