#pragma once

#include <vector>

#include "backends/cuda/codegen/mailbox.h"
#include "backends/cuda/codegen/planner.h"
#include "backends/cuda/kernels/protocol.h"
#include "backends/cuda/runtime/gpu_assets.h"
#include "backends/cuda/runtime/stage.h"

namespace tael::cuda {

// The host's side of kernels/resident.cuh: it posts a row, and starts a kernel only if none is
// there. One thread at a time.
class Resident {
 public:
  // The routine must be loaded into `assets`, which like the planner must outlive this.
  Resident(const GpuAssets& assets, const Planner& planner, const Routine& routine);
  ~Resident();
  Resident(const Resident&) = delete;
  Resident& operator=(const Resident&) = delete;

  // Runs a call of one row. Returns false, having written nothing, while the GPU is paused or if
  // the kernel cannot start. The caller then launches the call as it would any other.
  bool run(const StageCall& call);

 private:
  struct Sent {
    ValueId value = 0;
    int64_t bytes = 0;
    int64_t offset = 0;  // As in the MailboxLayout.
  };
  struct Answered {
    ValueId value = 0;
    int64_t elements = 0;
    size_t element_size = 0;
    int64_t first_word = 0;
  };

  int64_t lay_out();
  CUdeviceptr address_of(const GpuAssets& assets, const Argument& argument) const;
  gpu::Word* words() const { return pinned_.host.as<gpu::Word>(); }

  void post(const StageCall& call);
  // Returns whether the input has changed.
  bool keep(const StageCall& call, const Sent& input);
  // False if the driver refuses, as it does when it is short of memory or of multiprocessors.
  bool start();
  // False if the kernel ended first.
  bool await_answer() const;

  const Gpu& gpu_;
  const Planner& planner_;
  CUfunction function_;
  Launch launch_;
  Owned<CUstream> stream_;
  MailboxLayout mailbox_;
  Buffer last_kept_;  // A copy that the GPU's reads do not take out of our cache.
  std::vector<Sent> polled_;
  std::vector<Sent> kept_;
  std::vector<Answered> outputs_;
  std::vector<int64_t> answer_order_;
  int64_t kept_word_ = 0;
  int64_t fault_word_ = 0;
  int64_t ended_word_ = 0;
  PinnedMemory pinned_;
  std::vector<CUdeviceptr> addresses_;
  std::vector<void*> arguments_;
  uint32_t tag_ = 0;
};

}  // namespace tael::cuda
