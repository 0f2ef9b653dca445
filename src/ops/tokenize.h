#pragma once

#include "ops/op.h"
#include "text/characters.h"

namespace tael {

// Which tokens go when a text has too many. Engine files store these numbers.
enum class CutRule : uint8_t { End, Start, Middle, Refuse };

struct Tokenizer {
  std::vector<int32_t> vocabulary;  // As text::Vocabulary::build gives it.
  text::Normalizer normalizer;
  int64_t longest_word = 100;
  int64_t unknown_token = 0;
  int64_t padding_token = 0;
  std::vector<int64_t> opening;  // The tokens before every text, such as [CLS].
  std::vector<int64_t> closing;
};

// Tokenize(texts String [rows], vocabulary I32): the WordPiece tokens of each text between the
// opening and the closing ones, cut to "length" by the rule "cut". A text that is not UTF-8 fails
// its row alone. The outputs are I64:
struct TokenRows {
  ValueId ids;   // [rows, length], padded at the end.
  ValueId mask;  // [rows, length]: 1 for a token and 0 for padding.
  ValueId cut;   // [rows]: how many tokens were left out.
};
extern const OpDef kTokenize;
TokenRows add_tokenize(Graph& graph, ValueId texts, const Tokenizer& tokenizer, int64_t length,
                       CutRule rule);

// The output that counts the tokens cut from each row's text. Null if the model has none.
const Output* find_cut_output(const Graph& graph);

}  // namespace tael
