#include "backends/cuda/cuda_backend.h"

#include "backends/cuda/runtime/gpu.h"
#include "backends/cuda/runtime/pipeline.h"

namespace tael::cuda {
namespace {

class CudaBackend : public Backend {
 public:
  explicit CudaBackend(int ordinal) : ordinal_(ordinal), gpu_(Gpu::open(ordinal)) {}

  Device device() const override { return {Device::Kind::Cuda, ordinal_}; }
  std::string description() const override {
    return fmt::format("cuda:{} ({})", ordinal_, gpu_.name());
  }
  std::unique_ptr<Program> compile(Graph graph) const override {
    return std::make_unique<Pipeline>(gpu_, std::move(graph));
  }

 private:
  int ordinal_;
  const Gpu& gpu_;
};

}  // namespace
}  // namespace tael::cuda

std::shared_ptr<const tael::Backend> tael::make_cuda_backend(int ordinal) {
  return std::make_shared<cuda::CudaBackend>(ordinal);
}
