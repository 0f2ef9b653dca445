#pragma once

#include <string_view>

#include "import/document/document.h"
#include "ops/tokenize.h"

// Hugging Face's two files for a WordPiece tokenizer.

namespace tael {

// A tokenizer.json. Throws Unsupported, naming it, for any part that is not BERT's. Its own
// truncation and its padded length are not read.
Tokenizer read_tokenizer_json(const Element& root);

// A vocab.txt, with one entry on each line, and the settings that BertTokenizer gives it.
Tokenizer read_vocab_txt(std::string_view lines, bool lowercase);

}  // namespace tael
