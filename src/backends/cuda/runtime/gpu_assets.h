#pragma once

#include <map>
#include <mutex>
#include <unordered_map>

#include "backends/cuda/codegen/launch.h"
#include "backends/cuda/runtime/gpu.h"

namespace tael::cuda {

// The kernels and weights of one segment on the GPU, which all its contexts share. Each is made
// when a routine first needs it and then stays. Safe to share among threads.
class GpuAssets {
 public:
  GpuAssets(const Gpu& gpu, const Graph& graph) : gpu_(gpu), graph_(graph) {}

  const Gpu& gpu() const { return gpu_; }

  void upload_weights(std::span<const Routine> routines);
  // Compiles on all cores.
  void load_kernels(std::span<const Routine> routines);

  // For what a routine that was loaded uses.
  CUfunction function(const Launch& launch) const;
  CUdeviceptr address(const Weights& weights) const;

  int64_t weight_bytes() const;
  TableReads table_reads() const;

 private:
  // Copies the table to pinned memory, and returns the addresses of its shards.
  Buffer pin_table(ValueId table, std::vector<PinnedMemory>& shards) const;

  const Gpu& gpu_;
  const Graph& graph_;

  mutable std::mutex mutex_;
  std::unordered_map<std::string, Kernel> kernels_;  // By source.
  std::map<Weights, DeviceMemory> weights_;
  std::vector<PinnedMemory> shards_;
  int64_t weight_bytes_ = 0;
};

}  // namespace tael::cuda
