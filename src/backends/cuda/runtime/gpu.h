#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <optional>
#include <string>

#include "backends/cuda/codegen/launch.h"
#include "backends/cuda/runtime/driver.h"
#include "backends/cuda/runtime/kernel_cache.h"
#include "backends/cuda/runtime/nvrtc.h"
#include "base/buffer.h"

namespace tael::cuda {

// Something of the driver's, which is given back when the last copy goes.
template <class Handle>
using Owned = std::shared_ptr<std::remove_pointer_t<Handle>>;

struct DeviceMemory {
  std::shared_ptr<void> owner;
  CUdeviceptr address = 0;
};

// Host memory that kernels read and write directly.
struct PinnedMemory {
  Buffer host;
  CUdeviceptr address = 0;
};

struct Kernel {
  Owned<CUmodule> module;
  CUfunction function = nullptr;
};

// One GPU, with what all models on it share. Safe to share among threads.
class Gpu {
 public:
  // Makes the GPU the calling thread's for a while, and then restores whichever was.
  class Scope {
   public:
    explicit Scope(const Gpu& gpu);
    ~Scope();
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;
  };

  // Ends the resident kernels and keeps them away for a while, for calls of the driver that wait
  // until no kernel runs.
  class Pause {
   public:
    explicit Pause(const Gpu& gpu);
    ~Pause();
    Pause(const Pause&) = delete;
    Pause& operator=(const Pause&) = delete;

   private:
    uint64_t* count_;
  };
  bool is_paused() const;
  CUdeviceptr pause_address() const { return pauses_.address; }

  // Sets multiprocessors aside for a resident kernel until the result goes. Null if that would
  // leave less than half of them, or if enough kernels poll already.
  std::shared_ptr<const void> set_aside(int multiprocessors) const;

  // It stays open until the process ends. Throws Unavailable, saying what is missing.
  static const Gpu& open(int ordinal);

  const std::string& name() const { return name_; }
  const Target& target() const { return target_; }

  // From a pool, so that freeing one model's memory does not stop the others' kernels. Nothing may
  // still be using the memory when its last owner goes.
  DeviceMemory allocate(int64_t bytes) const;
  DeviceMemory upload(std::span<const std::byte> bytes) const;
  void download(const DeviceMemory& memory, std::span<std::byte> bytes) const;

  // Zeroed.
  PinnedMemory allocate_pinned(int64_t bytes) const;
  // Where kernels find these host bytes, if all are pinned. Needs a Scope.
  std::optional<CUdeviceptr> pinned_address(const void* data, int64_t bytes) const;

  Owned<CUstream> make_stream() const;

  // Compiles the launch's source, unless the cache has it.
  Kernel load(const Launch& launch) const;

  // Takes over a handle that release(handle) gives back.
  template <class Pointee, class Release>
  std::shared_ptr<Pointee> own(Pointee* handle, Release release) const {
    return {handle, [this, release](Pointee* owned) {
              // This fails once the process is ending, and then there is nothing to give back.
              if (driver().cuCtxPushCurrent(context_) != CUDA_SUCCESS) return;
              const Pause pause(*this);
              release(owned);
              CUcontext popped = nullptr;
              driver().cuCtxPopCurrent(&popped);
            }};
  }

 private:
  explicit Gpu(int ordinal);
  int ask_largest_cluster() const;
  void make_pool(CUdevice device, int ordinal);

  Nvrtc nvrtc_;
  KernelCache cache_;
  std::string name_;
  Target target_;
  std::string compiler_fingerprint_;
  CUcontext context_ = nullptr;
  CUmemoryPool pool_ = nullptr;  // Null where the GPU has none, as some virtual ones do not.
  Owned<CUstream> service_;      // For allocating and uploading.
  PinnedMemory pauses_;          // One word, which counts them.
  std::mutex cluster_mutex_;
  int largest_cluster_ = 0;  // Until it is first asked for.
  mutable std::atomic<int> resident_kernels_ = 0;
  mutable std::atomic<int> set_aside_ = 0;
};

}  // namespace tael::cuda
