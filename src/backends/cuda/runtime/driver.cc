#include "backends/cuda/runtime/driver.h"

#include "backends/cuda/runtime/shared_library.h"

namespace tael::cuda {
namespace {

const char* reason(const Driver& loaded, CUresult result) {
  const char* text = nullptr;
  return loaded.cuGetErrorString(result, &text) == CUDA_SUCCESS ? text : "unknown error";
}

Driver load_driver() {
  void* library = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) {
    fail(ErrorCode::Unavailable,
         "there is no NVIDIA driver here (libcuda.so.1 was not found); install one, or use "
         "--device cpu");
  }
  Driver loaded;
#define TAEL_BIND(name) \
  bind_function(library, "the NVIDIA driver", TAEL_LINKED_NAME(name), loaded.name);
  TAEL_DRIVER_FUNCTIONS(TAEL_BIND)
#undef TAEL_BIND

  CUresult result = loaded.cuInit(0);
  if (result == CUDA_SUCCESS) result = loaded.cuDriverGetVersion(&loaded.version);
  if (result != CUDA_SUCCESS) {
    fail(ErrorCode::Unavailable,
         "the NVIDIA driver has no GPU to offer ({}); see what nvidia-smi says, or use "
         "--device cpu",
         reason(loaded, result));
  }
  return loaded;
}

}  // namespace

const Driver& driver() {
  static const Driver loaded = load_driver();
  return loaded;
}

void check(CUresult result, std::string_view action) {
  if (result != CUDA_SUCCESS)
    fail(ErrorCode::Unavailable, "cannot {}: {}", action, reason(driver(), result));
}

}  // namespace tael::cuda
