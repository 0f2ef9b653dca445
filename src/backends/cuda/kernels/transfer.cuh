#pragma once

// The GPU's side of protocol.h: inputs in from pinned memory, answers out to it.

#include "common.cuh"
#include "protocol.h"

namespace tael::gpu {

constexpr unsigned kNoFault = 0xFFFFFFFF;

template <class T>
__forceinline__ void send(Word* answers, Index element, T value, Word tag) {
  constexpr int kWords = answer_words(sizeof(T));
  Word bits = 0;
  memcpy(&bits, &value, sizeof(T));
#pragma unroll
  for (int part = 0; part < kWords; ++part)
    answers[element * kWords + part] = tag << 32 | static_cast<unsigned>(bits >> 32 * part);
}

template <class Read>
__forceinline__ void send_elements(Share blocks, Index count, const Read& read, Word* answers,
                                   Index first, Word tag) {
  for_each_element(blocks, count, [&](Index i) { send(answers, first + i, read(i), tag); });
}

// A block with no rows says that it has read the request. Otherwise the host might write the next
// one first, and the block would answer that from inputs that are not yet there.
inline void send_receipt(Word* receipts, Word tag) {
  if (threadIdx.x == 0) send(receipts, blockIdx.x, 0, tag);
}

// The first kernel of a call that has several. Brings the tag, the symbols and the inputs to the
// device, and clears the rows' faults. Block b works on input b % kInputs.
template <int kSymbols, int kInputs>
__forceinline__ void receive_call(const Word* request, Word* header, unsigned* faults) {
  constexpr int kHeaderWords = transfer_word(kSymbols, 0);
  constexpr int kInFlight = 4;
  __shared__ Word words[kHeaderWords + kTransferWords];

  // A read of host memory takes a microsecond, so all that the block needs goes in one.
  request += blockIdx.x % kRequestCopies * request_stride(kSymbols, kInputs);
  const int input = kInputs > 0 ? blockIdx.x % max(kInputs, 1) : 0;
  for_each_element(this_block(), kHeaderWords + (kInputs > 0 ? kTransferWords : 0), [&](Index i) {
    words[i] = request[i < kHeaderWords ? i : i + input * kTransferWords];
  });
  await_previous_kernel();
  __syncthreads();

  for_each_element(whole_grid(), kHeaderWords, [&](Index i) { header[i] = words[i]; });
  for_each_element(whole_grid(), words[kFirstSymbolWord], [&](Index i) { faults[i] = kNoFault; });

  if constexpr (kInputs > 0) {
    const Word* transfer = words + kHeaderWords;
    const auto* source = reinterpret_cast<const uint4*>(transfer[kSourceWord]);
    auto* destination = reinterpret_cast<uint4*>(transfer[kDestinationWord]);
    const Word count = (transfer[kBytesWord] + kTransferUnit - 1) / kTransferUnit;
    const Word stride = gridDim.x / kInputs * kThreads;
    for (Word i = blockIdx.x / kInputs * kThreads + threadIdx.x; i < count;
         i += kInFlight * stride) {
      uint4 units[kInFlight];
#pragma unroll
      for (int j = 0; j < kInFlight; ++j)
        if (i + j * stride < count) units[j] = source[i + j * stride];
#pragma unroll
      for (int j = 0; j < kInFlight; ++j)
        if (i + j * stride < count) destination[i + j * stride] = units[j];
    }
  }
}

// One tile of an input on its way from host memory to shared memory. It waits in registers, so that
// the reads of all inputs are in flight at once. With kDivided, each block of a cluster reads a
// part and gives it to the others; otherwise each reads the whole.
template <class Unit, int kUnits, bool kDivided>
class InputTile {
 public:
  // What lies past `bytes` of the input becomes zeros.
  __forceinline__ InputTile(const void* input, Index tile, Word bytes) {
#pragma unroll
    for (int j = 0; j < kHeld; ++j) {
      const Word unit = Word{tile} * kUnits + position(j);
      const bool present = position(j) < kUnits && unit * sizeof(Unit) < bytes;
      held_[j] = present ? static_cast<const Unit*>(input)[unit] : Unit{};
    }
  }

  __forceinline__ void place(void* shared) const {
#pragma unroll
    for (int j = 0; j < kHeld; ++j) {
      if (position(j) >= kUnits) break;
      store<kDivided>(static_cast<Unit*>(shared) + position(j), held_[j]);
    }
  }

 private:
  static constexpr int kBlocks = kDivided ? kClusterSize : 1;
  static constexpr int kHeld = ceil_div(kUnits, kBlocks* kThreads);

  static int position(int j) {
    return (j * kBlocks + blockIdx.x % kBlocks) * kThreads + threadIdx.x;
  }

  Unit held_[kHeld];
};

}  // namespace tael::gpu
