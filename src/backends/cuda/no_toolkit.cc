// Linked in place of runtime/ where the build has no CUDA toolkit.

#include "backends/cuda/cuda_backend.h"
#include "base/error.h"
#include "base/settings.h"

namespace tael {

std::shared_ptr<const Backend> make_cuda_backend(int /*ordinal*/, const GpuOptions& /*options*/) {
  fail(ErrorCode::Unavailable,
       "this build of Tael has no GPU support; install the CUDA toolkit (12.4 or later) and build "
       "again with -DTAEL_CUDA=ON, or use {}",
       setting_name("--device cpu", "device='cpu'"));
}

}  // namespace tael
