#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "text/vocabulary.h"

// The three ways to spell one word in a vocabulary's tokens.

namespace tael::text {

constexpr int32_t kNoToken = -1;

// BERT's: the longest entry that fits, from the left. A word that cannot be spelt is unknown.
struct WordPiece {
  int64_t longest_word = 100;  // In characters. A longer word is unknown.
};

// GPT-2's and RoBERTa's: from single characters, it keeps joining the pair of lowest rank.
struct BytePairs {
  struct Merge {
    int32_t left, right, rank, joined;
  };

  std::span<const Merge> merges;  // In the order of (left, right).
  std::string_view prefix;        // Goes before each character but a word's first.
  std::string_view suffix;        // Goes after its last.
  bool fuses_unknown = false;     // A run of unknown characters is one token.
  bool prefers_whole_word = false;
  bool falls_back_on_bytes = false;  // What is unknown is spelt in the tokens "<0x00>" to "<0xFF>".
};

// SentencePiece's, as in XLM-R and DeBERTa-v3: the spelling whose tokens' scores add up highest.
struct Unigram {
  std::span<const double> scores;  // By token.
  double unknown_score = 0;
  bool falls_back_on_bytes = false;
};

struct Subwords {
  // One thread's working memory, which allocates only to grow.
  struct Scratch {
    struct Symbol {
      int32_t token, previous, next;
    };
    struct Candidate {
      int32_t rank, place, joined;
      auto operator<=>(const Candidate&) const = default;
    };
    struct BestPath {
      double score = 0;
      int32_t start = -1;  // Of its last token.
      int32_t token = kNoToken;
    };

    std::u32string key;
    std::vector<Symbol> symbols;
    std::vector<Candidate> candidates;
    std::vector<BestPath> paths;  // By the character that they end before.
    std::vector<int32_t> ends;
  };

  Vocabulary vocabulary;
  std::variant<WordPiece, BytePairs, Unigram> method;
  int32_t unknown_token = kNoToken;

  // Appends the word's tokens. False if Unigram needs an unknown token, and there is none.
  bool append(std::u32string_view word, Scratch& scratch, std::vector<int32_t>& tokens) const;
};

}  // namespace tael::text
