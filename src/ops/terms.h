#pragma once

#include "ops/op.h"
#include "text/word_cutter.h"

// Counts of terms, where a term is a run of one or more words: the first step of TF-IDF.

namespace tael {

// How a text becomes words.
struct WordRule {
  text::Lowering lowering = text::Lowering::None;
  // One pattern that the words match or, if `separates`, patterns that each cut the pieces further.
  std::vector<std::string> patterns;
  bool separates = false;
  int64_t shortest = 1;  // In characters.
};

struct Term {
  std::vector<int64_t> words;  // Each is a position among the known words.
  int64_t column = 0;
};

struct TermList {
  std::vector<Term> terms;
  int64_t known_words = 0;
  int64_t columns = 0;
  int64_t most_skipped = 0;  // A term also counts with 1, 2, ... words between each two of its own.
};

// CountTerms(x, edges I64, columns I64, words String, patterns String): how often each term occurs
// in each row, as F32 [rows, "width"]. x is I64 [rows, n], in which a number that is no position of
// a known word is an unknown one. Or it is String [rows], and is cut into words by the last two
// inputs, which the first form lacks. A text that is not UTF-8 fails its row alone.
//
// The terms are a tree in the constants. Node 0 is its root, and node i + 1 is reached from node p
// by word w if edges[i] is p * "known_words" + w. It counts in columns[i], unless that is -1. The
// edges ascend, and so do the words, as Lookup's keys do.
extern const OpDef kCountTerms;
ValueId add_count_terms(Graph& graph, ValueId numbered_words, const TermList& list);
ValueId add_count_terms(Graph& graph, ValueId texts, const TermList& list,
                        const std::vector<std::string>& known_words, const WordRule& rule);

}  // namespace tael
