#pragma once

// The GPU's side of protocol.h: inputs in from pinned memory, answers out to it.

#include "barrier.cuh"
#include "protocol.h"

namespace tael::gpu {

constexpr unsigned kNoFault = 0xFFFFFFFF;

// The host reads these words while the kernel runs, and a resident kernel runs on for long. Only a
// store of system scope is promised to reach the host meanwhile, and whole.
template <class T>
__forceinline__ void send(Word* answers, Index element, T value, Word tag) {
  constexpr int kWords = answer_words(sizeof(T));
  Word bits = 0;
  memcpy(&bits, &value, sizeof(T));
#pragma unroll
  for (int part = 0; part < kWords; ++part) {
    asm volatile("st.relaxed.sys.global.u64 [%0], %1;" ::"l"(answers + element * kWords + part),
                 "l"(tag << 32 | static_cast<unsigned>(bits >> 32 * part)));
  }
}

template <class T, int kCount>
__forceinline__ void send(Word* answers, Index first, Pack<T, kCount> values, Word tag) {
  unrolled<kCount>([&](int j) { send(answers, first + j, values.at[j], tag); });
}

template <class Read>
__forceinline__ void send_elements(Share blocks, Index count, const Read& read, Word* answers,
                                   Index first, Word tag) {
  for_each_element(blocks, count, [&](Index i) { send(answers, first + i, read(i), tag); });
}

// As a kernel's argument.
template <int kWords>
struct Request {
  Word words[kWords];
};

// The first kernel of a call that has several. Brings the tag, the symbols and the inputs to the
// device, and clears the rows' faults. Block b works on input b % kInputs. The tag is read from the
// request's pinned copy, so that a call like the last one need not change the kernel's argument.
template <int kSymbols, int kInputs>
__forceinline__ void receive_call(const Word* request, const Word* pinned_request, Word* header,
                                  unsigned* faults) {
  constexpr int kInFlight = 4;
  await_previous_kernel();
  const bool takes_tag = blockIdx.x == 0 && threadIdx.x == kThreads - 1;
  const Word tag = takes_tag ? pinned_request[kTagWord] : 0;
  for_each_element(whole_grid(), kSymbols,
                   [&](Index i) { header[kFirstSymbolWord + i] = request[kFirstSymbolWord + i]; });
  for_each_element(whole_grid(), request[kFirstSymbolWord], [&](Index i) { faults[i] = kNoFault; });

  if constexpr (kInputs > 0) {
    const Word* transfer = request + transfer_word(kSymbols, blockIdx.x % kInputs);
    const auto* source = reinterpret_cast<const uint4*>(transfer[kSourceWord]);
    auto* destination = reinterpret_cast<uint4*>(transfer[kDestinationWord]);
    const Word count = (transfer[kBytesWord] + kTransferUnit - 1) / kTransferUnit;
    const Word stride = gridDim.x / kInputs * kThreads;
    for (Word i = blockIdx.x / kInputs * kThreads + threadIdx.x; i < count;
         i += kInFlight * stride) {
      uint4 units[kInFlight];
      unrolled<kInFlight>([&](int j) {
        if (i + j * stride < count) units[j] = source[i + j * stride];
      });
      unrolled<kInFlight>([&](int j) {
        if (i + j * stride < count) destination[i + j * stride] = units[j];
      });
    }
  }
  if (takes_tag) header[kTagWord] = tag;
}

// One tile of an input on its way from host memory to shared memory. It waits in registers, so that
// the reads of all inputs are in flight at once.
template <class Unit, int kUnits>
class InputTile {
 public:
  // What lies past `bytes` of the input becomes zeros.
  __forceinline__ InputTile(const void* input, Index tile, Word bytes) {
    unrolled<kHeld>([&](int j) {
      const Word unit = Word{tile} * kUnits + position(j);
      const bool present = position(j) < kUnits && unit * sizeof(Unit) < bytes;
      held_[j] = present ? static_cast<const Unit*>(input)[unit] : Unit{};
    });
  }

  __forceinline__ void place(void* shared) const {
    unrolled<kHeld>([&](int j) {
      if (position(j) < kUnits) static_cast<Unit*>(shared)[position(j)] = held_[j];
    });
  }

 private:
  static constexpr int kHeld = ceil_div(kUnits, kThreads);

  static int position(int j) { return j * kThreads + threadIdx.x; }

  Unit held_[kHeld];
};

// The same through the copy engine, from sm_90 on. A thread's own loads return in order, so those
// of host memory would hold up the weights behind them. Each block of a cluster reads a part for
// all.
class HostCopies {
 public:
  // Takes kExchangeBytes of shared memory. The cluster must then await its start.
  __forceinline__ explicit HostCopies(void* shared) : barrier_(*static_cast<Barrier*>(shared)) {
    if (threadIdx.x != 0) return;
    barrier_.open(1);
    fence_plain_accesses();
  }

  // Starts on a tile of so many bytes. What lies past `all_bytes` of the input keeps what it held.
  __forceinline__ void start(void* shared, int bytes, const void* input, Index tile,
                             Word all_bytes) {
    constexpr int kLineBytes = 128;
    const Word first = Word{tile} * bytes;
    const int count =
        min(Word(bytes), all_bytes - first + kTransferUnit - 1) / kTransferUnit * kTransferUnit;
    const int part = ceil_div(bytes, kClusterSize * kLineBytes) * kLineBytes;
    const int own = blockIdx.x % kClusterSize * part;
    if (threadIdx.x == 0 && own < count) {
      barrier_.copy<kClusterSize>(static_cast<char*>(shared) + own,
                                  static_cast<const char*>(input) + first + own,
                                  min(count - own, part));
    }
    started_ += count;
  }

  __forceinline__ void await() {
    if (threadIdx.x == 0) barrier_.arrive_expecting(started_);
    barrier_.await(0);
  }

 private:
  Barrier& barrier_;
  int started_ = 0;
};

}  // namespace tael::gpu
