#pragma once

// The loop of a kernel that stays on the GPU, and polls host memory for one request at a time. The
// first block of the cluster polls, and passes on what it finds.

#include "exchange.cuh"
#include "transfer.cuh"

namespace tael::gpu {

// The inputs are kPolledWords words of 32 bits, and kKeptUnits units of 16 bytes.
template <int kPolledWords, int kKeptUnits>
class Mailbox {
 public:
  // The kernel ends once `pause` is not zero, and then sets `ended` to 1. The other three are in
  // shared memory: the inputs' places, and kMailboxBytes for our own use.
  __forceinline__ Mailbox(const Word* words, const Word* pause, Word* ended, void* polled,
                          void* kept, char* own)
      : words_(words),
        pause_(pause),
        ended_(ended),
        polled_(static_cast<unsigned*>(polled)),
        kept_(static_cast<uint4*>(kept)),
        goes_on_(reinterpret_cast<unsigned*>(own)),
        arrival_(own + kExchangeBytes),
        renewal_(own + 2 * kExchangeBytes),
        done_(own + 3 * kExchangeBytes),
        tag_(look(words + kFirstTagWord)),
        last_moment_(now() + kLifeNanoseconds) {}

  // The last warps of the last block send it, as they have the least of the steps' work.
  template <class Read>
  __forceinline__ void answer(Index count, const Read& read, Word* answers) const {
    if (!is_last()) return;
    for (Index i = kThreads - (warp() + 1) * kWarpSize + lane(); i < count; i += kThreads)
      send(answers, i, read(i), tag_);
  }

  // Waits until the next request's inputs are in shared memory. False if the kernel must end
  // instead.
  __forceinline__ bool receive() {
    bool goes_on = leads() && __syncthreads_and(poll());
    if constexpr (kClusterSize > 1) {
      if (leads() && threadIdx.x == 0) arrival_.publish(goes_on_, goes_on ? 1U : 0U);
      arrival_.await();
      goes_on = *goes_on_ != 0;
    }
    if (!goes_on) {
      __threadfence_system();  // The last answers must reach the host first.
      __syncthreads();
      if (is_last() && threadIdx.x == 0) *ended_ = 1;
      return false;
    }
    if constexpr (kKeptUnits > 0) {
      if (is_first_ || polled_[kPolledWords - 1] != 0) renew_kept();
      is_first_ = false;
    }
    return true;
  }

  // Waits until no block reads anything of this request.
  __forceinline__ void finish() {
    __syncthreads();
    done_.check_in();
    done_.await();
    ++tag_;
  }

 private:
  // Some calls of the driver wait for all kernels, and other code in the process may make them
  // without pausing us. So no kernel stays for good, and the next request starts another.
  static constexpr Word kLifeNanoseconds = 1'000'000'000;
  // Each read of host memory slows the others, so only a kernel that is idle looks for a stop.
  static constexpr unsigned kLooksBetweenStops = 32;

  static bool leads() { return blockIdx.x == 0; }
  static bool is_last() { return blockIdx.x == kClusterSize - 1; }
  static Word look(const Word* word) { return *static_cast<const volatile Word*>(word); }

  static Word now() {
    Word nanoseconds;
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(nanoseconds));
    return nanoseconds;
  }

  // Publishes this thread's words, and returns whether they are the next request's.
  __forceinline__ bool poll() const {
    constexpr int kOwn = ceil_div(kPolledWords, kThreads);
    const auto each_word = [](const auto& visit) {
      unrolled<kOwn>([&](int j) {
        if (j * kThreads + threadIdx.x < kPolledWords) visit(j, j * kThreads + threadIdx.x);
      });
    };
    Word own[kOwn] = {};
    bool arrived = false;
    bool stops = now() > last_moment_;
    for (unsigned looks = 1; !arrived && !stops; ++looks) {
      each_word([&](int j, int word) { own[j] = look(words_ + kFirstPolledWord + word); });
      if (looks % kLooksBetweenStops == 0)
        stops = (look(pause_) | look(words_ + kStopWord)) != 0 || now() > last_moment_;
      arrived = true;
      each_word([&](int j, int) { arrived &= own[j] >> 32 == tag_; });
    }
    each_word(
        [&](int j, int word) { arrival_.publish(polled_ + word, static_cast<unsigned>(own[j])); });
    return arrived;
  }

  __forceinline__ void renew_kept() {
    const auto* const source =
        reinterpret_cast<const uint4*>(words_ + first_kept_word(kPolledWords));
    const auto read = [&](unsigned i) {
      uint4 unit;
      asm volatile("ld.volatile.v4.u32 {%0, %1, %2, %3}, [%4];"
                   : "=r"(unit.x), "=r"(unit.y), "=r"(unit.z), "=r"(unit.w)
                   : "l"(source + i));
      return unit;
    };
    if (leads())
      deal<kKeptUnits, 4>(kKeptUnits, read,
                          [&](unsigned i, uint4 unit) { renewal_.publish(kept_ + i, unit); });
    renewal_.await();
  }

  const Word* words_;
  const Word* pause_;
  Word* ended_;
  unsigned* polled_;
  uint4* kept_;
  unsigned* goes_on_;
  Exchange<4 * (kPolledWords + 1)> arrival_;
  Exchange<kTransferUnit * kKeptUnits> renewal_;
  Exchange<4 * kClusterSize> done_;
  unsigned tag_;
  Word last_moment_;
  bool is_first_ = true;
};

}  // namespace tael::gpu
