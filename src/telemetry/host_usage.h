#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace tael {

struct CpuUsage {
  double utilization = 0;  // From 0 to 1, of the whole machine, since the last call.
  double memory_total = 0;
  double memory_used = 0;
  double resident = 0;  // This process's part.
};

// What a GPU does not report is empty.
struct GpuUsage {
  std::string uuid;
  std::optional<double> utilization;  // From 0 to 1.
  std::optional<double> memory_total;
  std::optional<double> memory_used;
  std::optional<double> watts;
  std::optional<double> watts_limit;
  std::optional<double> joules;
};

// Any thread may call these. Memory is in bytes.
CpuUsage read_cpu_usage();
// Through NVML. Empty where that is not installed.
std::vector<GpuUsage> read_gpu_usage();

}  // namespace tael
