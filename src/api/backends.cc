#include "api/backends.h"

#include "backends/cpu/cpu_backend.h"
#include "backends/onnxruntime/onnxruntime_backend.h"
#include "backends/reference/reference_backend.h"

namespace tael {

std::shared_ptr<const Backend> make_backend(const Device& device, const GpuOptions& gpu) {
  if (device.kind == Device::Kind::Reference) return make_reference_backend();
  if (device.kind != Device::Kind::Cpu) {
    try {
      return make_cuda_backend(device.ordinal, gpu);
    } catch (const Error& error) {
      if (device.kind == Device::Kind::Cuda || error.code() != ErrorCode::Unavailable) throw;
    }
  }
  return with_onnxruntime(make_cpu_backend());
}

}  // namespace tael
