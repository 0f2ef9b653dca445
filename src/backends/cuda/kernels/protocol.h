#pragma once

// How the host and the kernels of one call talk. Both compile this file.
//
// The host launches with a request, as the first kernel's argument or in pinned memory. Kernels
// write answers to pinned memory, each a Word with 32 bits of a result below the request's tag. An
// aligned Word arrives whole, so the host needs no flag and the GPU no fence: a result is there as
// soon as its tag is.

namespace tael::gpu {

using Word = unsigned long long;
constexpr int kWordBytes = sizeof(Word);

// A request is its tag, the value of each symbol, and then a Transfer for each input.
constexpr int kTagWord = 0;
constexpr int kFirstSymbolWord = 1;

// The words of a Transfer. Both addresses are the device's, and are aligned to kTransferUnit.
constexpr int kSourceWord = 0;
constexpr int kDestinationWord = 1;
constexpr int kBytesWord = 2;
constexpr int kTransferWords = 3;
constexpr int kTransferUnit = 16;

constexpr int transfer_word(int symbols, int input) {
  return kFirstSymbolWord + symbols + input * kTransferWords;
}

// Float32 weights end with so many quads more, which a tile past their edge may read.
constexpr int kSpareQuads = 128;

// The depth of a panel of kernels/tensor_cores.cuh, and the instructions that go through it.
constexpr int kPanelLineBytes = 128;
constexpr int kPanelSteps = 4;

// A panel of weights has its columns in groups of 16, padded with zeros. This is the column on each
// line of a group. The order leaves a lane of kernels/linear_warpgroups.cuh four neighbours.
constexpr int kPanelGroupLines = 16;
constexpr int column_on_line(int line) { return line % 8 / 2 * 4 + line / 8 * 2 + line % 2; }

// A resident kernel's request is instead a mailbox. It has these two words, and then the polled
// ones, each with 32 bits of the inputs below the tag. Inputs that the kernel keeps from one
// request to the next follow as plain bytes, and the last polled word is then 1 if they have
// changed.
constexpr int kFirstTagWord = 0;  // The tag that a kernel waits for when it starts.
constexpr int kStopWord = 1;
constexpr int kFirstPolledWord = 16;
constexpr int first_kept_word(int polled_words) {
  return kFirstPolledWord + (polled_words + 15) / 16 * 16;
}

// Of shared memory, for an Exchange of kernels/exchange.cuh and for a Mailbox beside its inputs.
constexpr int kExchangeBytes = 16;
constexpr int kMailboxBytes = 4 * kExchangeBytes;

// Answer words for each element of an output.
constexpr int answer_words(int element_size) { return element_size == 8 ? 2 : 1; }

}  // namespace tael::gpu
