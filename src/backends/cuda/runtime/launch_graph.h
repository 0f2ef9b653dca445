#pragma once

#include <optional>
#include <vector>

#include "backends/cuda/runtime/gpu_assets.h"
#include "backends/cuda/runtime/timing.h"
#include "base/function_ref.h"

namespace tael::cuda {

// A routine as a CUDA graph, or as several if it has loops. Use it inside a Gpu::Scope. Only making
// one allocates.
class LaunchGraph {
 public:
  // The routine must be loaded into `assets`, and outlive this. `request` is where each launch
  // finds that argument, and `address_of` gives the others. With `marks`, kernels do not overlap,
  // and each has its event.
  LaunchGraph(const GpuAssets& assets, const Routine& routine, CUstream stream, void* request,
              FunctionRef<CUdeviceptr(const Argument&)> address_of, const Marks& marks = {});

  // Without `reads_request`, the kernels get the request of the last launch.
  void launch(Symbols symbols, bool reads_request) const;

 private:
  // Moving it leaves its pointers valid.
  struct KernelNode {
    std::vector<CUdeviceptr> addresses;
    std::vector<CUtensorMap> maps;
    std::vector<void*> arguments;
    CUDA_KERNEL_NODE_PARAMS parameters{};
    CUgraphNode handle = nullptr;
  };

  // Launches that are one graph.
  struct Piece {
    Owned<CUgraph> graph;
    Owned<CUgraphExec> executable;
    const Loop* loop = nullptr;
  };

  static KernelNode describe(const GpuAssets& assets, const Launch& launch, void* request,
                             FunctionRef<CUdeviceptr(const Argument&)> address_of);

  CUstream stream_;
  std::vector<Piece> pieces_;
  std::optional<KernelNode> takes_request_;  // It is in the first piece.
};

}  // namespace tael::cuda
