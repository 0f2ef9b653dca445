#pragma once

#include <optional>

#include "backends/cuda/codegen/launch.h"

// How kernels/recurrent_cluster.cuh divides a wide recurrent layer.

namespace tael::cuda {

struct Recurrence {
  int64_t rows = 0;
  int64_t width = 0;
  int64_t gates = 0;
  int64_t run_length = 0;
  bool on_cores = false;
};

// The ClusterShape of kernels/recurrent_products.cuh, and what its launch needs.
struct ClusterLayout {
  static constexpr int kThreads = 512;

  int cluster_size = 0;
  int64_t units = 0;
  int64_t rows = 0;
  int64_t parts = 0;
  int64_t pieces = 0;  // Of R, for each thread.
  int64_t in_registers = 0;
  int64_t in_shared = 0;
  int64_t shared_bytes = 0;
};

// Empty if the GPU's clusters are too small for the layer. On the tensor cores, neither that nor
// the order of the sums depends on the rows.
std::optional<ClusterLayout> lay_out_cluster(const Recurrence& layer, const Target& target);

// About how long one step of all the rows takes.
double float32_step_cycles(const Recurrence& layer, const ClusterLayout& layout,
                           const Target& target);

}  // namespace tael::cuda
