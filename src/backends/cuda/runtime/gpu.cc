#include "backends/cuda/runtime/gpu.h"

#include <array>
#include <atomic>
#include <cstring>
#include <map>
#include <mutex>

#include "backends/cuda/kernels/protocol.h"
#include "backends/cuda/runtime/cpu_setting.h"
#include "base/arithmetic.h"
#include "base/strings.h"

namespace tael::cuda {
namespace {

constexpr int kOldestArchitecture = 75;
constexpr int kLargestPortableCluster = 8;  // A larger one must be allowed for each kernel.

// On an H100, a dozen that poll host memory made other calls several times slower.
constexpr int kMostResidentKernels = 8;

// What the pool keeps of freed memory, rather than giving it back to other processes.
constexpr cuuint64_t kPoolReserveBytes = 256 << 20;

int attribute(CUdevice device, CUdevice_attribute which) {
  int value = 0;
  check(driver().cuDeviceGetAttribute(&value, which, device), "query the GPU");
  return value;
}

// Kernels copy whole units, and no allocation is empty.
size_t padded(int64_t bytes) { return round_up(std::max<int64_t>(bytes, 1), gpu::kTransferUnit); }

}  // namespace

Gpu::Scope::Scope(const Gpu& gpu) { check(driver().cuCtxPushCurrent(gpu.context_), "use the GPU"); }

Gpu::Scope::~Scope() {
  CUcontext popped = nullptr;
  driver().cuCtxPopCurrent(&popped);
}

// The count is null only while it is itself allocated.
Gpu::Pause::Pause(const Gpu& gpu) : count_(gpu.pauses_.host.as<uint64_t>()) {
  if (count_ != nullptr) ++std::atomic_ref(*count_);
}

Gpu::Pause::~Pause() {
  if (count_ != nullptr) --std::atomic_ref(*count_);
}

bool Gpu::is_paused() const { return std::atomic_ref(*pauses_.host.as<uint64_t>()) != 0; }

std::shared_ptr<const void> Gpu::set_aside(int multiprocessors) const {
  const int kernels = ++resident_kernels_;
  const int total = set_aside_ += multiprocessors;
  const std::shared_ptr<const void> claim(this, [=, this](const void*) {
    set_aside_ -= multiprocessors;
    --resident_kernels_;
  });
  return kernels <= kMostResidentKernels && 2 * total <= target_.multiprocessors ? claim : nullptr;
}

const Gpu& Gpu::open(int ordinal) {
  static std::mutex mutex;
  static auto& opened = *new std::map<int, const Gpu*>;  // Models in static storage may outlive it.

  int count = 0;
  check(driver().cuDeviceGetCount(&count), "count the GPUs");
  if (ordinal < 0 || ordinal >= count) {
    fail(ErrorCode::Unavailable, "there is no GPU cuda:{}; this machine has {}, numbered from 0",
         ordinal, count);
  }
  const std::lock_guard lock(mutex);
  const Gpu*& gpu = opened[ordinal];
  if (gpu == nullptr) gpu = new Gpu(ordinal);
  note_gpu_opened();
  return *gpu;
}

Gpu::Gpu(int ordinal) : nvrtc_(driver().version / 1000), cache_(KernelCache::default_folder()) {
  CUdevice device = 0;
  check(driver().cuDeviceGet(&device, ordinal), "open the GPU");
  std::array<char, 256> name{};
  check(driver().cuDeviceGetName(name.data(), name.size() - 1, device), "query the GPU");
  name_ = name.data();

  target_ = {
      .architecture = 10 * attribute(device, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR) +
                      attribute(device, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR),
      .multiprocessors = attribute(device, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT),
      .shared_bytes = attribute(device, CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN)};
  if (target_.architecture < kOldestArchitecture) {
    fail(ErrorCode::Unavailable, "{} is sm_{}, and Tael needs sm_{} (a T4) or later; use {}", name_,
         target_.architecture, kOldestArchitecture, cpu_setting());
  }
  nvrtc_.check_architecture(target_.architecture);
  compiler_fingerprint_ = nvrtc_.fingerprint(target_.architecture);

  check(driver().cuDevicePrimaryCtxRetain(&context_, device), "open the GPU");
  pauses_ = allocate_pinned(sizeof(uint64_t));
  service_ = make_stream();
  make_pool(device, ordinal);
  if (attribute(device, CU_DEVICE_ATTRIBUTE_CLUSTER_LAUNCH) == 0) return;
  target_.largest_cluster = [this] {
    const std::lock_guard lock(cluster_mutex_);
    if (largest_cluster_ == 0) largest_cluster_ = ask_largest_cluster();
    return largest_cluster_;
  };
}

// It is less on a partition of a GPU. The driver tells it only for a kernel, so we load an empty
// one.
int Gpu::ask_largest_cluster() const {
  const Launch empty{.name = "empty",
                     .source = "extern \"C\" __global__ void empty() {}",
                     .shared_bytes = target_.shared_bytes,
                     .cluster_size = 2 * kLargestPortableCluster};
  const Kernel kernel = load(empty);
  const Scope scope(*this);
  const CUlaunchConfig config{.gridDimX = 2 * kLargestPortableCluster,
                              .gridDimY = 1,
                              .gridDimZ = 1,
                              .blockDimX = 512,
                              .blockDimY = 1,
                              .blockDimZ = 1,
                              .sharedMemBytes = static_cast<unsigned>(empty.shared_bytes)};
  int largest = 0;
  const CUresult result =
      driver().cuOccupancyMaxPotentialClusterSize(&largest, kernel.function, &config);
  if (result != CUDA_ERROR_NOT_SUPPORTED) check(result, "query the GPU");
  return std::max(largest, 1);
}

void Gpu::make_pool(CUdevice device, int ordinal) {
  if (attribute(device, CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED) == 0) return;
  const Scope scope(*this);
  CUmemPoolProps properties{};
  properties.allocType = CU_MEM_ALLOCATION_TYPE_PINNED;
  properties.location.type = CU_MEM_LOCATION_TYPE_DEVICE;
  properties.location.id = ordinal;
  check(driver().cuMemPoolCreate(&pool_, &properties), "make a pool of GPU memory");
  cuuint64_t reserve = kPoolReserveBytes;
  check(driver().cuMemPoolSetAttribute(pool_, CU_MEMPOOL_ATTR_RELEASE_THRESHOLD, &reserve),
        "make a pool of GPU memory");
}

DeviceMemory Gpu::allocate(int64_t bytes) const {
  const Scope scope(*this);
  const Pause pause(*this);
  const std::string action = fmt::format("allocate {} on the GPU", format_bytes(bytes));
  CUdeviceptr address = 0;
  check(pool_ != nullptr
            ? driver().cuMemAllocFromPoolAsync(&address, padded(bytes), pool_, service_.get())
            : driver().cuMemAlloc(&address, padded(bytes)),
        action);
  DeviceMemory memory{own(reinterpret_cast<void*>(address),
                          [this, address](void*) {
                            if (pool_ == nullptr) return driver().cuMemFree(address);
                            driver().cuMemFreeAsync(address, service_.get());
                            return driver().cuStreamSynchronize(service_.get());
                          }),
                      address};
  check(driver().cuStreamSynchronize(service_.get()), action);
  return memory;
}

DeviceMemory Gpu::upload(std::span<const std::byte> bytes) const {
  DeviceMemory memory = allocate(std::ssize(bytes));
  if (bytes.empty()) return memory;
  const Scope scope(*this);
  check(driver().cuMemcpyHtoDAsync(memory.address, bytes.data(), bytes.size(), service_.get()),
        "copy weights to the GPU");
  check(driver().cuStreamSynchronize(service_.get()), "copy weights to the GPU");
  return memory;
}

void Gpu::download(const DeviceMemory& memory, std::span<std::byte> bytes) const {
  const Scope scope(*this);
  check(driver().cuMemcpyDtoHAsync(bytes.data(), memory.address, bytes.size(), service_.get()),
        "read from the GPU");
  check(driver().cuStreamSynchronize(service_.get()), "read from the GPU");
}

PinnedMemory Gpu::allocate_pinned(int64_t bytes) const {
  const Scope scope(*this);
  const Pause pause(*this);
  const std::string action = fmt::format("allocate {} of pinned memory", format_bytes(bytes));
  void* data = nullptr;
  check(driver().cuMemHostAlloc(&data, padded(bytes),
                                CU_MEMHOSTALLOC_PORTABLE | CU_MEMHOSTALLOC_DEVICEMAP),
        action);
  PinnedMemory memory{
      Buffer(own(data, driver().cuMemFreeHost), static_cast<std::byte*>(data), bytes)};
  std::memset(data, 0, padded(bytes));
  check(driver().cuMemHostGetDevicePointer(&memory.address, data, 0), action);
  return memory;
}

std::optional<CUdeviceptr> Gpu::pinned_address(const void* data, int64_t bytes) const {
  unsigned type = 0;
  CUdeviceptr address = 0;
  CUdeviceptr range_start = 0;
  size_t range_size = 0;
  std::array questions{CU_POINTER_ATTRIBUTE_MEMORY_TYPE, CU_POINTER_ATTRIBUTE_DEVICE_POINTER,
                       CU_POINTER_ATTRIBUTE_RANGE_START_ADDR, CU_POINTER_ATTRIBUTE_RANGE_SIZE};
  std::array<void*, questions.size()> answers{&type, &address, &range_start, &range_size};
  const CUresult result = driver().cuPointerGetAttributes(
      questions.size(), questions.data(), answers.data(), reinterpret_cast<CUdeviceptr>(data));
  if (result != CUDA_SUCCESS || type != CU_MEMORYTYPE_HOST || address == 0 ||
      address % gpu::kTransferUnit != 0 || address < range_start ||
      address + padded(bytes) > range_start + range_size)
    return std::nullopt;
  return address;
}

Owned<CUstream> Gpu::make_stream() const {
  const Scope scope(*this);
  CUstream stream = nullptr;
  check(driver().cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING), "make a GPU stream");
  return own(stream, driver().cuStreamDestroy);
}

Kernel Gpu::load(const Launch& launch) const {
  const std::string cubin =
      cache_.get(fmt::format("// {}\n{}", compiler_fingerprint_, launch.source),
                 [&] { return nvrtc_.compile(launch.source, target_.architecture).cubin; });

  const Scope scope(*this);
  const Pause pause(*this);
  CUmodule module = nullptr;
  check(driver().cuModuleLoadData(&module, cubin.data()), "load a kernel");
  Kernel kernel{own(module, driver().cuModuleUnload)};
  check(driver().cuModuleGetFunction(&kernel.function, module, launch.name.c_str()),
        "load a kernel");
  // Launches of one source may differ in how much they ask for.
  check(driver().cuFuncSetAttribute(
            kernel.function, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, target_.shared_bytes),
        "give a kernel its shared memory");
  // A multiprocessor must be idle to divide its cache and its shared memory anew.
  if (launch.leaves_room) {
    check(driver().cuFuncSetAttribute(kernel.function,
                                      CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT,
                                      CU_SHAREDMEM_CARVEOUT_MAX_SHARED),
          "give a kernel its shared memory");
  }
  if (launch.cluster_size > kLargestPortableCluster) {
    check(driver().cuFuncSetAttribute(kernel.function,
                                      CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED, 1),
          "allow a kernel large clusters");
  }
  return kernel;
}

}  // namespace tael::cuda
