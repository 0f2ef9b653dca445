#include "backends/cuda/runtime/launch_graph.h"

#include <algorithm>
#include <array>

#include "backends/cuda/kernels/protocol.h"
#include "base/arithmetic.h"

namespace tael::cuda {
namespace {

// A box arrives in the order of kernels/tensor_cores.cuh, with zeros for what lies past an edge.
CUtensorMap map_matrix(CUdeviceptr address, const BoxedMatrix& matrix) {
  const std::array extents{static_cast<cuuint64_t>(matrix.row_bytes),
                           static_cast<cuuint64_t>(matrix.rows)};
  const std::array<cuuint32_t, 2> box{gpu::kPanelLineBytes,
                                      static_cast<cuuint32_t>(matrix.box_rows)};
  const std::array<cuuint32_t, 2> steps{1, 1};
  CUtensorMap map{};
  check(driver().cuTensorMapEncodeTiled(
            &map, CU_TENSOR_MAP_DATA_TYPE_UINT8, 2, reinterpret_cast<void*>(address),
            extents.data(), extents.data(), box.data(), steps.data(), CU_TENSOR_MAP_INTERLEAVE_NONE,
            CU_TENSOR_MAP_SWIZZLE_128B, CU_TENSOR_MAP_L2_PROMOTION_L2_128B,
            CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE),
        "describe a matrix to the GPU");
  return map;
}

}  // namespace

LaunchGraph::KernelNode LaunchGraph::describe(
    const GpuAssets& assets, const Launch& launch, void* request,
    FunctionRef<CUdeviceptr(const Argument&)> address_of) {
  KernelNode node;
  node.addresses.reserve(launch.arguments.size());
  node.maps.reserve(launch.arguments.size());
  const auto place_of = [&](const Argument& argument) -> void* {
    switch (argument.kind) {
      case Argument::Kind::Request: return request;
      case Argument::Kind::Number: return &node.addresses.emplace_back(argument.index);
      case Argument::Kind::TensorMap:
        return &node.maps.emplace_back(map_matrix(address_of(argument), argument.matrix));
      default: return &node.addresses.emplace_back(address_of(argument));
    }
  };
  for (const Argument& argument : launch.arguments) node.arguments.push_back(place_of(argument));
  node.parameters = {.func = assets.function(launch),
                     .gridDimX = static_cast<unsigned>(launch.blocks),
                     .gridDimY = 1,
                     .gridDimZ = 1,
                     .blockDimX = static_cast<unsigned>(launch.threads),
                     .blockDimY = 1,
                     .blockDimZ = 1,
                     .sharedMemBytes = static_cast<unsigned>(launch.shared_bytes),
                     .kernelParams = node.arguments.data()};
  return node;
}

// Built node by node: capturing a stream would restrict what other threads may do meanwhile.
LaunchGraph::LaunchGraph(const GpuAssets& assets, const Routine& routine, CUstream stream,
                         void* request, FunctionRef<CUdeviceptr(const Argument&)> address_of,
                         const Marks& marks)
    : stream_(stream) {
  constexpr std::string_view kAction = "build a CUDA graph";
  const Gpu& gpu = assets.gpu();
  // From sm_90 on, a kernel may start while the one before runs: see await_previous_kernel.
  CUgraphEdgeData edge{};
  if (gpu.target().architecture >= 90 && marks.empty()) {
    edge.from_port = CU_GRAPH_KERNEL_NODE_PORT_PROGRAMMATIC;
    edge.type = CU_GRAPH_DEPENDENCY_TYPE_PROGRAMMATIC;
  }

  size_t next = 0;
  const auto add_piece = [&](size_t end, const Loop* loop) {
    if (next == end) return;
    Piece& piece = pieces_.emplace_back(Piece{.loop = loop});
    CUgraph graph = nullptr;
    check(driver().cuGraphCreate(&graph, 0), kAction);
    piece.graph = gpu.own(graph, driver().cuGraphDestroy);
    for (CUgraphNode previous = nullptr; next < end; ++next) {
      KernelNode node = describe(assets, routine.launches[next], request, address_of);
      check(driver().cuGraphAddKernelNode(&node.handle, graph, nullptr, 0, &node.parameters),
            kAction);
      if (previous != nullptr)
        check(driver().cuGraphAddDependencies_v2(graph, &previous, &node.handle, &edge, 1),
              kAction);
      previous = node.handle;
      if (!marks.empty())
        check(driver().cuGraphAddEventRecordNode(&previous, graph, &node.handle, 1,
                                                 marks.after(next)),
              kAction);
      if (std::ranges::count(node.arguments, request) > 0) takes_request_ = std::move(node);
    }
    CUgraphExec executable = nullptr;
    check(driver().cuGraphInstantiateWithFlags(&executable, graph, 0), kAction);
    piece.executable = gpu.own(executable, driver().cuGraphExecDestroy);
    check(driver().cuGraphUpload(executable, stream), kAction);
  };
  for (const Loop& loop : routine.loops) {
    add_piece(loop.first, nullptr);
    add_piece(loop.end, &loop);
  }
  add_piece(routine.launches.size(), nullptr);
}

void LaunchGraph::launch(Symbols symbols, bool reads_request) const {
  constexpr std::string_view kAction = "run the model on the GPU";
  if (takes_request_ && reads_request) {
    check(driver().cuGraphExecKernelNodeSetParams(
              pieces_[0].executable.get(), takes_request_->handle, &takes_request_->parameters),
          kAction);
  }
  for (const Piece& piece : pieces_) {
    // Even with no steps a loop has a turn, which does nothing, so that each mark is recorded.
    const int64_t turns = piece.loop == nullptr ? 1
                                                : ceil_div(piece.loop->steps.evaluate(symbols),
                                                           piece.loop->turn_steps);
    for (int64_t turn = 0; turn < std::max<int64_t>(turns, 1); ++turn)
      check(driver().cuGraphLaunch(piece.executable.get(), stream_), kAction);
  }
}

}  // namespace tael::cuda
