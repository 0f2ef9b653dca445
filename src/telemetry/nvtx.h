#pragma once

namespace tael {

// Marks its lifetime on this thread's timeline in NVIDIA's profilers. It does nothing where the
// NVTX library is not installed.
class NvtxRange {
 public:
  explicit NvtxRange(const char* name);
  ~NvtxRange();
  NvtxRange(const NvtxRange&) = delete;
  NvtxRange& operator=(const NvtxRange&) = delete;
};

}  // namespace tael
