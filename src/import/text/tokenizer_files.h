#pragma once

#include <string_view>

#include "import/document/document.h"
#include "ops/tokenize.h"

// Hugging Face's two files for a tokenizer.

namespace tael {

struct Padding {
  std::optional<std::string_view> token;  // As the description names it, if it does.
  bool is_read = false;                   // By a network, so that any token will not do.
};

// A tokenizer.json. Throws Unsupported, naming it, for any part that Tael lacks. Its own truncation
// and its padded length are not read.
Tokenizer read_tokenizer_json(const Element& root, Padding padding);

// A vocab.txt, with one entry on each line, and the settings that BertTokenizer gives it.
Tokenizer read_vocab_txt(std::string_view lines, bool lowercase, Padding padding);

}  // namespace tael
