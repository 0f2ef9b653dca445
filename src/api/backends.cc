#include "api/backends.h"

#include "backends/cpu/cpu_backend.h"
#include "backends/onnxruntime/onnxruntime_backend.h"
#include "backends/reference/reference_backend.h"

namespace tael {

std::shared_ptr<const Backend> make_backend(const Device& device) {
  if (device.kind == Device::Kind::Reference) return make_reference_backend();
  if (device.kind == Device::Kind::Cuda)
    fail(ErrorCode::Unavailable, "this build has no CUDA backend");
  return with_onnxruntime(make_cpu_backend());
}

}  // namespace tael
