#pragma once

// How the host and the kernels of one call talk through pinned memory. Both compile this file.
//
// The host writes a request and launches. Kernels write answers, each a Word with 32 bits of a
// result below the request's tag. An aligned Word arrives whole, so the host needs no flag and the
// GPU no fence: a result is there as soon as its tag is.

namespace tael::gpu {

using Word = unsigned long long;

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

// The depth of a panel of kernels/tensor_cores.cuh.
constexpr int kPanelLineBytes = 128;

// Reads of one line of host memory queue up, so there are several copies of the request, and block
// b reads copy b % kRequestCopies.
constexpr int kRequestCopies = 8;
constexpr int request_stride(int symbols, int inputs) {
  return (transfer_word(symbols, inputs) + 15) / 16 * 16;
}

// A resident kernel's request is instead a mailbox: these words, and then 32 bits of the inputs in
// each word, below the tag. Each input starts a word.
constexpr int kFirstTagWord = 0;  // The tag that a kernel waits for when it starts.
constexpr int kStopWord = 1;
constexpr int kFirstInputWord = 16;

// Answer words for each element of an output.
constexpr int answer_words(int element_size) { return element_size == 8 ? 2 : 1; }

}  // namespace tael::gpu
