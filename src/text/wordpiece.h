#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "text/characters.h"
#include "text/vocabulary.h"

namespace tael::text {

// BERT's tokenizer, with the ids that Hugging Face's library gives.
struct WordPiece {
  // One thread's working memory, which allocates only to grow.
  struct Scratch {
    std::u32string raw;
    std::u32string normal;
    std::vector<int32_t> tokens;
  };

  Vocabulary vocabulary;
  Normalizer normalizer;
  int32_t unknown_token = 0;
  int64_t longest_word = 100;  // In characters. A longer word is unknown.

  // Replaces scratch.tokens with the tokens of the text alone, with no [CLS] or [SEP] added.
  // False if the text is not valid UTF-8.
  bool encode(std::string_view utf8, Scratch& scratch) const;
};

}  // namespace tael::text
