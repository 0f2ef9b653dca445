#include "telemetry/host_usage.h"

#include <array>
#include <fstream>
#include <mutex>

#include "base/shared_library.h"

namespace tael {
namespace {

// From a file with lines such as "MemTotal:  1024 kB".
double read_kibibytes(const char* path, const std::string& label) {
  std::ifstream file(path);
  double amount = 0;
  for (std::string word; file >> word;) {
    if (word == label && file >> amount) break;
  }
  return amount * 1024;
}

double cpu_utilization() {
  static std::mutex mutex;
  static double last_total = 0;
  static double last_idle = 0;
  static double last_result = 0;
  const std::lock_guard lock(mutex);

  std::ifstream file("/proc/stat");
  std::string label;
  std::array<double, 8> ticks{};
  file >> label;
  double total = 0;
  for (double& count : ticks) total += file >> count ? count : 0;
  const double idle = ticks[3] + ticks[4];
  if (total > last_total) last_result = 1 - (idle - last_idle) / (total - last_total);
  last_total = total;
  last_idle = idle;
  return last_result;
}

// Every call to NVML returns zero for success.
class Nvml {
 public:
  Nvml() {
    if (!call("nvmlInit_v2") || !call("nvmlDeviceGetCount_v2", &count_)) count_ = 0;
  }

  std::vector<GpuUsage> usage() const {
    std::vector<GpuUsage> gpus;
    for (unsigned index = 0; index < count_; ++index) {
      void* device = nullptr;
      std::array<char, 96> uuid{};
      if (call("nvmlDeviceGetHandleByIndex_v2", index, &device) &&
          call("nvmlDeviceGetUUID", device, uuid.data(), unsigned{uuid.size()}))
        gpus.push_back(usage_of(device, uuid.data()));
    }
    return gpus;
  }

 private:
  template <class... Arguments>
  bool call(const char* name, Arguments... arguments) const {
    auto* function = library_.find<int(Arguments...)>(name);
    return function != nullptr && function(arguments...) == 0;
  }

  GpuUsage usage_of(void* device, const char* uuid) const {
    GpuUsage gpu{uuid};
    struct {
      unsigned gpu, memory;
    } percent{};
    if (call("nvmlDeviceGetUtilizationRates", device, &percent))
      gpu.utilization = percent.gpu / 1e2;
    struct {
      unsigned long long total, free, used;
    } memory{};
    if (call("nvmlDeviceGetMemoryInfo", device, &memory)) {
      gpu.memory_total = memory.total;
      gpu.memory_used = memory.used;
    }
    unsigned milliwatts = 0;
    if (call("nvmlDeviceGetPowerUsage", device, &milliwatts)) gpu.watts = milliwatts / 1e3;
    if (call("nvmlDeviceGetEnforcedPowerLimit", device, &milliwatts))
      gpu.watts_limit = milliwatts / 1e3;
    unsigned long long millijoules = 0;
    if (call("nvmlDeviceGetTotalEnergyConsumption", device, &millijoules))
      gpu.joules = millijoules / 1e3;
    return gpu;
  }

  SharedLibrary library_{"libnvidia-ml.so.1"};
  unsigned count_ = 0;
};

}  // namespace

CpuUsage read_cpu_usage() {
  const double total = read_kibibytes("/proc/meminfo", "MemTotal:");
  return {.utilization = cpu_utilization(),
          .memory_total = total,
          .memory_used = total - read_kibibytes("/proc/meminfo", "MemAvailable:"),
          .resident = read_kibibytes("/proc/self/status", "VmRSS:")};
}

std::vector<GpuUsage> read_gpu_usage() {
  static const Nvml nvml;
  return nvml.usage();
}

}  // namespace tael
