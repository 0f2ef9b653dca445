#pragma once

#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "text/characters.h"

// What a tokenizer does to a text before it looks anything up. Each step rewrites the text, or cuts
// it into pieces that go through the later steps one by one. Hugging Face's many normalizers and
// pre-tokenizers all come down to these few. Engine files store the numbers of the enums.

namespace tael::text {

enum class StepKind : uint8_t {
  AddedTokens,   // Takes out the entries of the EntryKind `option`, each as its own token.
  Bert,          // A Normalizer, whose members are the bits of `option`.
  Unicode,       // A normal form. `option` has kComposed and kCompatible.
  Strip,         // White space goes from the ends in `option`: kAtStart and kAtEnd.
  Prefix,        // Puts `content` first. `option` has kUnlessPresent and kOnlyAtStartOfText.
  Replace,       // Puts `content` in place of each match.
  Bytes,         // Spells each byte of the text's UTF-8 as one printable character, as GPT-2 does.
  CharacterMap,  // SentencePiece's table: `pattern` is its trie, and `content` its bytes.
  Split,         // Cuts around each match. `option` is a Delimiter, and may have kInverted.
};

constexpr int32_t kComposed = 1, kCompatible = 2;
constexpr int32_t kAtStart = 1, kAtEnd = 2;
constexpr int32_t kUnlessPresent = 1, kOnlyAtStartOfText = 2;
constexpr int32_t kInverted = 8;  // What lies between the matches is the delimiter.

// What Replace and Split look for.
enum class Matcher : uint8_t { Literal, Regex, Space, Punctuation };

// What becomes of a match of Split.
enum class Delimiter : uint8_t { Removed, Isolated, WithPrevious, WithNext, Contiguous };

// A view of one step.
struct Step {
  StepKind kind = StepKind::Bert;
  int32_t option = 0;
  Matcher matcher = Matcher::Literal;
  std::u32string_view pattern;
  std::u32string_view content;
};

// Steps lie one after another in a flat array, which an engine file holds as it is.
using Steps = std::span<const int32_t>;
constexpr int kMostSteps = 64;

void append_step(const Step& step, std::vector<int32_t>& steps);
// Returns the first step, and drops it from `steps`.
Step take_step(Steps& steps);
// BERT's own, from added tokens to words.
void append_bert_steps(const Normalizer& normalizer, std::vector<int32_t>& steps);
// Throws InvalidModel unless running these is safe.
void validate_steps(Steps steps);

}  // namespace tael::text
