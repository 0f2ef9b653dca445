#pragma once

#include <cstdint>
#include <span>

#include "backends/cuda/kernels/protocol.h"
#include "backends/cuda/runtime/driver.h"
#include "base/function_ref.h"
#include "engine/row_fault.h"

namespace tael::cuda {

// Two words, each as its value and then its tag.
using WordHalves [[gnu::vector_size(16), gnu::aligned(8), gnu::may_alias]] = uint32_t;

// Sleeps until `is_done` holds or the stream has no more work, and throws if that work failed.
// cuStreamSynchronize would keep a core busy all the while: only a flag of the whole context makes
// it sleep, and we share the context with any other CUDA code in the process.
void sleep_on_stream(CUstream stream, FunctionRef<bool()> is_done);

// The host's side of kernels/protocol.h: takes the answers to one request as they arrive. It spins
// for a short while, and then sleeps on the stream. Throws if the kernels fail.
class AnswerReader {
 public:
  AnswerReader(CUstream stream, uint32_t tag) : stream_(stream), tag_(tag) {}

  void read_elements(const gpu::Word* answers, int64_t count, size_t element_size, void* out);
  // Lowers each fault to the answer for its row.
  void read_faults(const gpu::Word* answers, std::span<RowFault> faults);

 private:
  uint32_t take(const gpu::Word& answer);
  uint32_t wait_for(const gpu::Word& answer);
  bool take_four_if_there(const gpu::Word* answers, void* out) const;
  void read_words(const gpu::Word* answers, int64_t count, void* out);
  template <class Unit>
  void read_units(const gpu::Word* answers, int64_t count, void* out);

  CUstream stream_;
  uint32_t tag_;
};

}  // namespace tael::cuda
