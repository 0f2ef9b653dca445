#pragma once

#include <string_view>

#include <cuda.h>

// CUDA 13's header renames this to a version that drivers before 12.8 lack. All have the first.
#undef cuEventElapsedTime
extern "C" CUresult cuEventElapsedTime(float* milliseconds, CUevent start, CUevent end);

// The CUDA driver, opened at run time so that the program also starts on a machine without one.

namespace tael::cuda {

#define TAEL_DRIVER_FUNCTIONS(X)    \
  X(cuCtxPopCurrent)                \
  X(cuCtxPushCurrent)               \
  X(cuDeviceGet)                    \
  X(cuDeviceGetAttribute)           \
  X(cuDeviceGetCount)               \
  X(cuDeviceGetName)                \
  X(cuDevicePrimaryCtxRetain)       \
  X(cuDriverGetVersion)             \
  X(cuFuncSetAttribute)             \
  X(cuGetErrorString)               \
  X(cuGraphAddDependencies_v2)      \
  X(cuGraphAddKernelNode)           \
  X(cuGraphCreate)                  \
  X(cuGraphDestroy)                 \
  X(cuGraphExecDestroy)             \
  X(cuGraphExecKernelNodeSetParams) \
  X(cuGraphInstantiateWithFlags)    \
  X(cuGraphLaunch)                  \
  X(cuGraphUpload)                  \
  X(cuInit)                         \
  X(cuLaunchKernel)                 \
  X(cuMemAlloc)                     \
  X(cuMemAllocFromPoolAsync)        \
  X(cuMemFree)                      \
  X(cuMemFreeAsync)                 \
  X(cuMemFreeHost)                  \
  X(cuMemHostAlloc)                 \
  X(cuMemHostGetDevicePointer)      \
  X(cuMemPoolCreate)                \
  X(cuMemPoolSetAttribute)          \
  X(cuMemcpyDtoHAsync)              \
  X(cuMemcpyHtoDAsync)              \
  X(cuModuleGetFunction)            \
  X(cuModuleLoadData)               \
  X(cuModuleUnload)                 \
  X(cuPointerGetAttributes)         \
  X(cuStreamCreate)                 \
  X(cuStreamDestroy)                \
  X(cuStreamQuery)                  \
  X(cuStreamSynchronize)

// Only profiles and Hopper's kernels need these, so a driver that lacks one still opens. The
// function then gives CUDA_ERROR_NOT_SUPPORTED.
#define TAEL_OCCASIONAL_DRIVER_FUNCTIONS(X) \
  X(cuEventCreate)                          \
  X(cuEventDestroy)                         \
  X(cuEventElapsedTime)                     \
  X(cuEventRecord)                          \
  X(cuGraphAddEventRecordNode)              \
  X(cuOccupancyMaxPotentialClusterSize)     \
  X(cuTensorMapEncodeTiled)

struct Driver {
#define TAEL_DECLARE(name) decltype(&::name) name = nullptr;  // NOLINT(bugprone-macro-parentheses)
  TAEL_DRIVER_FUNCTIONS(TAEL_DECLARE)
  TAEL_OCCASIONAL_DRIVER_FUNCTIONS(TAEL_DECLARE)
#undef TAEL_DECLARE

  int version = 0;  // 12040 for CUDA 12.4.
};

// Loaded and initialised on first use. Throws Unavailable, saying what is missing.
const Driver& driver();

// Throws Unavailable as "cannot <action>: <the driver's reason>". If the result is one after which
// the driver does no more work for this process, it also calls record_device_loss().
void check(CUresult result, std::string_view action);

// Says that a GPU is in use. Until then no fault counts as a loss, since `--device auto` may yet
// choose the CPU.
void note_gpu_opened();

}  // namespace tael::cuda
