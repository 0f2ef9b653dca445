#pragma once

// The loop of a kernel that stays on the GPU, and polls host memory for one row at a time.

#include "transfer.cuh"

namespace tael::gpu {

template <int kWords>
class Mailbox {
 public:
  // The kernel ends once `pause` is not zero, and then sets `ended` to 1.
  __forceinline__ Mailbox(const Word* words, const Word* pause, Word* ended)
      : words_(words),
        control_(threadIdx.x == kThreads - 1 ? pause : words + kStopWord),
        ended_(ended),
        tag_(words[kFirstTagWord] - 1),
        last_moment_(now() + kLifeNanoseconds) {}

  Word tag() const { return tag_; }

  // Waits for all the words of the next row. False if the kernel must end instead.
  __forceinline__ bool receive() {
    ++tag_;
    while (true) {
      const Word stop = threadIdx.x >= kThreads - 2 ? look(control_) : 0;
      bool arrived = true;
#pragma unroll
      for (int j = 0; j < kHeld; ++j) {
        const int word = j * kThreads + threadIdx.x;
        held_[j] = word < kWords ? look(words_ + kFirstInputWord + word) : Word{tag_} << 32;
        arrived &= held_[j] >> 32 == tag_;
      }
      if (__syncthreads_and(arrived)) return true;
      if (__syncthreads_or(stop != 0 || now() > last_moment_)) break;
    }
    if (threadIdx.x == 0) *ended_ = 1;
    return false;
  }

  // Stores the `count` words from `first` on, which are one input.
  __forceinline__ void place(int first, int count, void* shared) const {
#pragma unroll
    for (int j = 0; j < kHeld; ++j) {
      const unsigned word = j * kThreads + threadIdx.x - first;
      if (word < count) static_cast<unsigned*>(shared)[word] = static_cast<unsigned>(held_[j]);
    }
  }

 private:
  static constexpr int kHeld = ceil_div(kWords, kThreads);

  // Some calls of the driver wait for all kernels, and other code in the process may make them
  // without pausing us. So no kernel stays for good, and the next row starts another.
  static constexpr Word kLifeNanoseconds = 1'000'000'000;

  static Word look(const Word* word) { return *static_cast<const volatile Word*>(word); }

  static Word now() {
    Word nanoseconds;
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(nanoseconds));
    return nanoseconds;
  }

  const Word* words_;
  const Word* control_;
  Word* ended_;
  unsigned tag_;
  Word last_moment_;
  Word held_[kHeld];
};

}  // namespace tael::gpu
