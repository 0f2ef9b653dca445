#include "backends/cuda/runtime/driver.h"

#include <atomic>

#include "backends/cuda/runtime/cpu_setting.h"
#include "backends/cuda/runtime/shared_library.h"
#include "engine/device_loss.h"

namespace tael::cuda {
namespace {

std::atomic<bool> is_any_gpu_open = false;

// CUDA calls these errors sticky: every later call returns the same, whatever it asks.
bool is_sticky(CUresult result) {
  // The oldest headers that we build with lack these two.
  constexpr int kContained = 226;
  constexpr int kTensorMemoryLeak = 721;
  switch (static_cast<int>(result)) {
    case CUDA_ERROR_ASSERT:
    case CUDA_ERROR_CONTEXT_IS_DESTROYED:
    case CUDA_ERROR_ECC_UNCORRECTABLE:
    case CUDA_ERROR_EXTERNAL_DEVICE:
    case CUDA_ERROR_HARDWARE_STACK_ERROR:
    case CUDA_ERROR_ILLEGAL_ADDRESS:
    case CUDA_ERROR_ILLEGAL_INSTRUCTION:
    case CUDA_ERROR_INVALID_ADDRESS_SPACE:
    case CUDA_ERROR_INVALID_PC:
    case CUDA_ERROR_LAUNCH_FAILED:
    case CUDA_ERROR_LAUNCH_TIMEOUT:
    case CUDA_ERROR_MISALIGNED_ADDRESS:
    case CUDA_ERROR_MPS_CLIENT_TERMINATED:
    case CUDA_ERROR_MPS_RPC_FAILURE:
    case CUDA_ERROR_NVLINK_UNCORRECTABLE:
    case CUDA_ERROR_UNKNOWN:  // What a GPU that has left the bus gives.
    case kContained:
    case kTensorMemoryLeak: return true;
    default: return false;
  }
}

const char* reason(const Driver& loaded, CUresult result) {
  const char* text = nullptr;
  return loaded.cuGetErrorString(result, &text) == CUDA_SUCCESS ? text : "unknown error";
}

template <class... Arguments>
void bind_if_present(void* library, const char* name, CUresult (*&function)(Arguments...)) {
  function = reinterpret_cast<CUresult (*)(Arguments...)>(dlsym(library, name));
  if (function == nullptr) function = [](Arguments...) { return CUDA_ERROR_NOT_SUPPORTED; };
}

Driver load_driver() {
  void* library = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) {
    fail(ErrorCode::Unavailable,
         "there is no NVIDIA driver here (libcuda.so.1 was not found); install one, or use {}",
         cpu_setting());
  }
  Driver loaded;
#define TAEL_BIND(name) \
  bind_function(library, "the NVIDIA driver", TAEL_LINKED_NAME(name), loaded.name);
  TAEL_DRIVER_FUNCTIONS(TAEL_BIND)
#undef TAEL_BIND
#define TAEL_BIND(name) bind_if_present(library, TAEL_LINKED_NAME(name), loaded.name);
  TAEL_OCCASIONAL_DRIVER_FUNCTIONS(TAEL_BIND)
#undef TAEL_BIND

  CUresult result = loaded.cuInit(0);
  if (result == CUDA_SUCCESS) result = loaded.cuDriverGetVersion(&loaded.version);
  if (result != CUDA_SUCCESS) {
    fail(ErrorCode::Unavailable,
         "the NVIDIA driver has no GPU to offer ({}); see what nvidia-smi says, or use {}",
         reason(loaded, result), cpu_setting());
  }
  return loaded;
}

}  // namespace

const Driver& driver() {
  static const Driver loaded = load_driver();
  return loaded;
}

void check(CUresult result, std::string_view action) {
  if (result == CUDA_SUCCESS) return;
  std::string problem = fmt::format("cannot {}: {}", action, reason(driver(), result));
  if (is_any_gpu_open && is_sticky(result)) {
    problem += "; the GPU is lost to this process, which must be started again";
    record_device_loss(problem);
  }
  fail(ErrorCode::Unavailable, "{}", problem);
}

void note_gpu_opened() { is_any_gpu_open = true; }

}  // namespace tael::cuda
