#pragma once

#include "ops/op.h"

namespace tael {

// Which tokens go when a text has too many. Engine files store these numbers.
enum class CutRule : uint8_t { End, Start, Middle, Refuse };

// The parts of a text::Encoder, and the tokens that frame a text.
struct Tokenizer {
  std::vector<int32_t> vocabulary;  // As text::Vocabulary::build gives it.
  std::vector<int32_t> steps;       // As text::append_step gives them.
  std::vector<int64_t> strip_before;
  std::vector<int64_t> strip_after;
  int64_t unknown_token = -1;

  std::string method;               // "WordPiece", "BPE" or "Unigram".
  std::optional<Tensor> table;      // BPE's merges as I32 [n, 4], or Unigram's scores as F64.
  std::vector<Attribute> settings;  // The method's other members, by their names.

  int64_t padding_token = 0;
  std::vector<int64_t> opening;  // The tokens before every text, such as [CLS].
  std::vector<int64_t> closing;
};

// Tokenize(texts String [rows], vocabulary I32, steps I32, table): the tokens of each text between
// the opening and the closing ones, cut to "length" by the rule "cut". WordPiece has no table. A
// node from Tael 0.1 has no steps either: they are BERT's, with the Normalizer's members as
// attributes. A text that is not UTF-8 fails its row alone. The outputs are I64:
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
