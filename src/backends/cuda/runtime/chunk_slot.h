#pragma once

#include <vector>

#include "backends/cuda/codegen/planner.h"
#include "backends/cuda/kernels/protocol.h"
#include "backends/cuda/runtime/launch_graph.h"
#include "backends/cuda/runtime/stage.h"

namespace tael::cuda {

// All that one chunk of a call needs while it is in flight: a stream, an arena, pinned memory for
// the request, the inputs and the answers, and a CUDA graph for each bucket. One thread at a time,
// inside a Gpu::Scope. Only making one allocates.
class ChunkSlot {
 public:
  // The plan must be loaded into `assets`, and all three must outlive the slot. One that is `timed`
  // takes only calls with a profile.
  ChunkSlot(const GpuAssets& assets, const Planner& planner, const Plan& plan, bool timed = false);
  ~ChunkSlot();
  ChunkSlot(const ChunkSlot&) = delete;
  ChunkSlot& operator=(const ChunkSlot&) = delete;

  // Sends off the rows from `first_row` on, of which `chunk` has the symbols.
  void start(const StageCall& call, Symbols chunk, int64_t first_row);
  // Waits for the chunk in flight, if there is one, and writes its outputs.
  void finish(const StageCall& call);
  // Waits for it and drops it.
  void abandon() noexcept;

 private:
  // An input or an output.
  struct Port {
    ValueId value = 0;
    Dim elements;
    int64_t element_size = 0;
    int64_t pinned_offset = 0;  // Of its staged copy or its answers.
    int64_t arena_offset = 0;
  };
  struct Bucket {
    LaunchGraph graph;
    bool is_whole_model = false;
    bool reads_staging = false;
    const Routine* routine = nullptr;
    std::vector<gpu::Word> last_request;  // From its first symbol on.
  };

  void lay_out(const Graph& graph, const Plan& plan);
  CUdeviceptr address_of(const GpuAssets& assets, const Argument& argument) const;

  gpu::Word* words_at(int64_t offset) const;
  // Where the chunk in flight starts in the caller's memory, given its elements.
  std::byte* chunk_of(const StageCall& call, const Port& port, int64_t elements) const;
  void send_input(const StageCall& call, const Port& port, gpu::Word* transfer);
  void next_tag();

  const Gpu& gpu_;
  const Planner& planner_;
  Owned<CUstream> stream_;
  DeviceMemory arena_;
  PinnedMemory pinned_;  // The request, the staged inputs, and from `faults_offset_` on, answers.
  int64_t faults_offset_ = 0;
  std::vector<Port> inputs_;
  std::vector<Port> outputs_;
  Marks marks_;
  std::vector<Bucket> buckets_;

  uint32_t tag_ = 0;
  Bucket* in_flight_ = nullptr;
  std::vector<int64_t> symbols_;
  int64_t first_row_ = 0;
  bool uses_engine_ = false;  // For an input of this chunk.
};

}  // namespace tael::cuda
