// Linked in place of runtime/ where the build has no CUDA toolkit.

#include "backends/cuda/cuda_backend.h"
#include "backends/cuda/runtime/cpu_setting.h"
#include "base/error.h"

namespace tael {

std::shared_ptr<const Backend> make_cuda_backend(int /*ordinal*/, const GpuOptions& /*options*/) {
  fail(ErrorCode::Unavailable,
       "this build of Tael has no GPU support; install the CUDA toolkit (12.4 or later) and build "
       "again with -DTAEL_CUDA=ON, or use {}",
       cuda::cpu_setting());
}

}  // namespace tael
