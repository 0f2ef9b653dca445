#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "text/steps.h"
#include "text/subwords.h"

// From a text to the token ids that Hugging Face's library gives it. The text first goes through a
// chain of steps, which take out special tokens, normalise it and cut it into words. Each word is
// then spelt in the vocabulary's tokens, by WordPiece, BPE or Unigram. Everything here is a view of
// flat arrays, so a tokenizer runs straight from a mapped engine file.

namespace tael::text {

struct Encoder {
  // One thread's working memory, which allocates only to grow.
  struct Scratch {
    std::u32string raw;
    std::array<std::u32string, kMostSteps> rewritten;  // By step.
    Subwords::Scratch subwords;
    std::vector<int32_t> tokens;
  };

  Steps steps;
  Subwords subwords;

  // The added tokens that take with them the white space before them, and that after them.
  std::span<const int64_t> strip_before;
  std::span<const int64_t> strip_after;

  // Replaces scratch.tokens with the tokens of the text alone, with no [CLS] or [SEP] added.
  // False if the text is not valid UTF-8, or the tokenizer has no result for it.
  bool encode(std::string_view utf8, Scratch& scratch) const;
};

// The most characters that the steps may make of a text. Unicode's longest expansion, spelt in
// bytes, stays well within it.
constexpr size_t most_rewritten(size_t characters) { return 64 * characters + 1024; }

}  // namespace tael::text
