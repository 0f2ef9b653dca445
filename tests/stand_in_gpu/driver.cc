// A CUDA driver with no GPU behind it, for testing what Tael does when a GPU fails. It hands out
// memory and handles, and runs no kernel: every element of every answer is zero.
//
// It must have every function that runtime/driver.h lists, as Tael binds them all at the start.
//
// A test steers it while it runs, through files in the folder $STAND_IN_GPU. Each holds a number.
//
//   architecture  Such as 89, which is the default. It is read when the GPU is opened.
//   memory        The bytes that the GPU has.
//   milliseconds  How long a launch takes.
//   fault         The CUresult of every call that needs a working GPU.
//   resident      The CUresult of launching a resident kernel, which never runs even if that is 0.

#include "backends/cuda/runtime/driver.h"

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <map>
#include <mutex>
#include <string>

#include "backends/cuda/kernels/protocol.h"

using tael::gpu::Word;
using Clock = std::chrono::steady_clock;

struct Pinned {
  Word* words = nullptr;
  size_t count = 0;
};

namespace {

int64_t setting(const char* name, int64_t usual) {
  int64_t value = 0;
  std::ifstream file(std::string(std::getenv("STAND_IN_GPU")) + "/" + name);
  return file >> value ? value : usual;
}

CUresult health() { return static_cast<CUresult>(setting("fault", CUDA_SUCCESS)); }

template <class Handle>
CUresult make_handle(Handle* handle) {
  static char nothing;
  *handle = reinterpret_cast<Handle>(&nothing);
  return health();
}

struct Memory {
  std::mutex mutex;
  std::map<CUdeviceptr, int64_t> on_device;  // Sizes, by address.
  CUdeviceptr next_address = 1 << 20;
};

// Models in static storage give their memory back while the process ends.
Memory& memory() {
  static Memory& only = *new Memory;
  return only;
}

// A slot allocates the pinned memory for its request and its answers, and then builds its graphs,
// all on one thread.
thread_local Pinned last_pinned;

// The request and the inputs come first. They are not read, so all but the tag may be overwritten.
void answer(const Pinned& pinned) {
  const Word tag = pinned.words[tael::gpu::kTagWord];
  std::fill(pinned.words + 1, pinned.words + pinned.count, tag << 32);
}

}  // namespace

struct CUgraphExec_st {
  Pinned pinned;
};

// A launch has its effect when the host first asks about the stream after its time is over.
struct CUstream_st {
  Pinned running;
  Clock::time_point ends;

  bool is_idle() {
    if (running.words == nullptr) return true;
    if (Clock::now() < ends) return false;
    answer(running);
    running = {};
    return true;
  }
};

CUresult cuInit(unsigned) { return CUDA_SUCCESS; }

CUresult cuDriverGetVersion(int* version) {
  *version = CUDA_VERSION;
  return CUDA_SUCCESS;
}

CUresult cuGetErrorString(CUresult result, const char** text) {
  *text = result == CUDA_ERROR_OUT_OF_MEMORY ? "out of memory" : "the stand-in has a fault";
  return CUDA_SUCCESS;
}

// NVRTC asks for this if a driver is loaded.
CUresult cuGetExportTable(const void**, const CUuuid*) { return CUDA_ERROR_NOT_SUPPORTED; }

CUresult cuDeviceGetCount(int* count) {
  *count = 1;
  return CUDA_SUCCESS;
}

CUresult cuDeviceGet(CUdevice* device, int ordinal) {
  *device = ordinal;
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetName(char* name, int room, CUdevice) {
  std::snprintf(name, room, "Stand-in");
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute which, CUdevice) {
  const auto architecture = static_cast<int>(setting("architecture", 89));
  switch (which) {
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR: *value = architecture / 10; break;
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR: *value = architecture % 10; break;
    case CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT: *value = 58; break;
    case CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN: *value = 99 << 10; break;
    default: *value = 0;  // It has neither clusters nor pools of memory.
  }
  return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext* context, CUdevice) { return make_handle(context); }
CUresult cuCtxPushCurrent(CUcontext) { return CUDA_SUCCESS; }
CUresult cuCtxPopCurrent(CUcontext*) { return CUDA_SUCCESS; }

CUresult cuMemAlloc(CUdeviceptr* address, size_t bytes) {
  if (const CUresult fault = health()) return fault;
  const std::lock_guard lock(memory().mutex);
  int64_t left = setting("memory", INT64_MAX);
  for (const auto& [start, size] : memory().on_device) left -= size;
  if (static_cast<int64_t>(bytes) > left) return CUDA_ERROR_OUT_OF_MEMORY;
  *address = memory().next_address;
  memory().next_address += bytes;
  memory().on_device[*address] = static_cast<int64_t>(bytes);
  return CUDA_SUCCESS;
}

CUresult cuMemFree(CUdeviceptr address) {
  const std::lock_guard lock(memory().mutex);
  memory().on_device.erase(address);
  return CUDA_SUCCESS;
}

CUresult cuMemHostAlloc(void** data, size_t bytes, unsigned) {
  if (const CUresult fault = health()) return fault;
  if (posix_memalign(data, 4096, bytes) != 0) return CUDA_ERROR_OUT_OF_MEMORY;
  last_pinned = {static_cast<Word*>(*data), bytes / sizeof(Word)};
  return CUDA_SUCCESS;
}

CUresult cuMemFreeHost(void* data) {
  std::free(data);
  return CUDA_SUCCESS;
}

CUresult cuMemHostGetDevicePointer(CUdeviceptr* address, void* data, unsigned) {
  *address = reinterpret_cast<CUdeviceptr>(data);
  return CUDA_SUCCESS;
}

CUresult cuStreamCreate(CUstream* stream, unsigned) {
  if (const CUresult fault = health()) return fault;
  *stream = new CUstream_st;
  return CUDA_SUCCESS;
}

CUresult cuStreamDestroy(CUstream stream) {
  delete stream;
  return CUDA_SUCCESS;
}

CUresult cuStreamQuery(CUstream stream) {
  if (const CUresult fault = health()) return fault;
  return stream->is_idle() ? CUDA_SUCCESS : CUDA_ERROR_NOT_READY;
}

// It spins, as NVIDIA's does in a context with the default flags.
CUresult cuStreamSynchronize(CUstream stream) {
  while (!stream->is_idle()) {
  }
  return health();
}

CUresult cuGraphInstantiateWithFlags(CUgraphExec* graph, CUgraph, unsigned long long) {
  if (const CUresult fault = health()) return fault;
  *graph = new CUgraphExec_st{last_pinned};
  return CUDA_SUCCESS;
}

CUresult cuGraphExecDestroy(CUgraphExec graph) {
  delete graph;
  return CUDA_SUCCESS;
}

CUresult cuGraphLaunch(CUgraphExec graph, CUstream stream) {
  if (const CUresult fault = health()) return fault;
  *stream = {graph->pinned, Clock::now() + std::chrono::milliseconds(setting("milliseconds", 0))};
  stream->is_idle();
  return CUDA_SUCCESS;
}

CUresult cuLaunchKernel(CUfunction, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned,
                        unsigned, CUstream, void**, void**) {
  return static_cast<CUresult>(setting("resident", CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES));
}

CUresult cuGraphCreate(CUgraph* graph, unsigned) { return make_handle(graph); }
CUresult cuModuleLoadData(CUmodule* module, const void*) { return make_handle(module); }

CUresult cuModuleGetFunction(CUfunction* function, CUmodule, const char*) {
  return make_handle(function);
}

CUresult cuGraphAddKernelNode(CUgraphNode* node, CUgraph, const CUgraphNode*, size_t,
                              const CUDA_KERNEL_NODE_PARAMS*) {
  return make_handle(node);
}

// These have no effect that a test could see.
CUresult cuFuncSetAttribute(CUfunction, CUfunction_attribute, int) { return health(); }
CUresult cuOccupancyMaxPotentialClusterSize(int* size, CUfunction, const CUlaunchConfig*) {
  *size = 8;
  return health();
}
CUresult cuTensorMapEncodeTiled(CUtensorMap*, CUtensorMapDataType, cuuint32_t, void*,
                                const cuuint64_t*, const cuuint64_t*, const cuuint32_t*,
                                const cuuint32_t*, CUtensorMapInterleave, CUtensorMapSwizzle,
                                CUtensorMapL2promotion, CUtensorMapFloatOOBfill) {
  return health();
}
CUresult cuGraphDestroy(CUgraph) { return health(); }
CUresult cuGraphUpload(CUgraphExec, CUstream) { return health(); }
CUresult cuMemcpyDtoHAsync(void*, CUdeviceptr, size_t, CUstream) { return health(); }
CUresult cuMemcpyHtoDAsync(CUdeviceptr, const void*, size_t, CUstream) { return health(); }
CUresult cuModuleUnload(CUmodule) { return health(); }

CUresult cuGraphAddDependencies_v2(CUgraph, const CUgraphNode*, const CUgraphNode*,
                                   const CUgraphEdgeData*, size_t) {
  return health();
}

CUresult cuGraphExecKernelNodeSetParams(CUgraphExec, CUgraphNode, const CUDA_KERNEL_NODE_PARAMS*) {
  return health();
}

// Tael binds these, and does without them.
CUresult cuMemFreeAsync(CUdeviceptr, CUstream) { return CUDA_ERROR_NOT_SUPPORTED; }
CUresult cuMemPoolCreate(CUmemoryPool*, const CUmemPoolProps*) { return CUDA_ERROR_NOT_SUPPORTED; }

CUresult cuMemAllocFromPoolAsync(CUdeviceptr*, size_t, CUmemoryPool, CUstream) {
  return CUDA_ERROR_NOT_SUPPORTED;
}

CUresult cuMemPoolSetAttribute(CUmemoryPool, CUmemPool_attribute, void*) {
  return CUDA_ERROR_NOT_SUPPORTED;
}

CUresult cuPointerGetAttributes(unsigned, CUpointer_attribute*, void**, CUdeviceptr) {
  return CUDA_ERROR_NOT_SUPPORTED;
}

// Tael calls these only to profile.
CUresult cuEventCreate(CUevent*, unsigned) { return CUDA_ERROR_NOT_SUPPORTED; }
CUresult cuEventDestroy(CUevent) { return CUDA_ERROR_NOT_SUPPORTED; }
CUresult cuEventElapsedTime(float*, CUevent, CUevent) { return CUDA_ERROR_NOT_SUPPORTED; }
CUresult cuEventRecord(CUevent, CUstream) { return CUDA_ERROR_NOT_SUPPORTED; }

CUresult cuGraphAddEventRecordNode(CUgraphNode*, CUgraph, const CUgraphNode*, size_t, CUevent) {
  return CUDA_ERROR_NOT_SUPPORTED;
}
