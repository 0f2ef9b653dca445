#include "backends/cuda/cuda_backend.h"

#include "backends/cuda/codegen/tables.h"
#include "backends/cuda/runtime/gpu.h"
#include "backends/cuda/runtime/pipeline.h"

namespace tael::cuda {
namespace {

class CudaBackend : public Backend {
 public:
  CudaBackend(int ordinal, const GpuOptions& options)
      : ordinal_(ordinal), options_(options), gpu_(Gpu::open(ordinal)) {}

  Device device() const override { return {Device::Kind::Cuda, ordinal_}; }
  std::string description() const override {
    return fmt::format("cuda:{} ({})", ordinal_, gpu_.name());
  }
  std::string hardware() const override { return gpu_.name(); }

  std::unique_ptr<Program> compile(Graph graph) const override {
    if (options_.table_bytes) budget_tables(graph, *options_.table_bytes);
    return std::make_unique<Pipeline>(gpu_, std::move(graph), options_.resident);
  }

 private:
  int ordinal_;
  GpuOptions options_;
  const Gpu& gpu_;
};

}  // namespace
}  // namespace tael::cuda

std::shared_ptr<const tael::Backend> tael::make_cuda_backend(int ordinal,
                                                             const GpuOptions& options) {
  return std::make_shared<cuda::CudaBackend>(ordinal, options);
}
