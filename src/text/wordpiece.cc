#include "text/wordpiece.h"

namespace tael::text {
namespace {

using Text = std::u32string_view;
using Tokens = std::vector<int32_t>;

// Appends the added tokens of this kind, and gives the text between them to `between`.
template <class Between>
void split_at_tokens(const Vocabulary& vocabulary, EntryKind kind, Text text, Tokens& tokens,
                     Between between) {
  size_t start = 0;
  for (size_t at = 0; at < text.size();) {
    const Vocabulary::Match match = vocabulary.longest(kind, text.substr(at));
    if (match.length == 0) {
      ++at;
      continue;
    }
    between(text.substr(start, at - start));
    tokens.push_back(match.token);
    start = at += match.length;
  }
  between(text.substr(start));
}

// A word is the longest pieces that fit, from the left, or else one unknown token.
void append_pieces(const WordPiece& tokenizer, Text word, Tokens& tokens) {
  const size_t before = tokens.size();
  const bool too_long = std::ssize(word) > tokenizer.longest_word;
  for (EntryKind kind = EntryKind::WordStart; !word.empty(); kind = EntryKind::WordRest) {
    const Vocabulary::Match piece = tokenizer.vocabulary.longest(kind, word);
    if (too_long || piece.length == 0) {
      tokens.resize(before);
      return tokens.push_back(tokenizer.unknown_token);
    }
    tokens.push_back(piece.token);
    word.remove_prefix(piece.length);
  }
}

// Spaces part words, and each mark of punctuation is a word.
void append_words(const WordPiece& tokenizer, Text text, Tokens& tokens) {
  size_t start = 0;
  for (size_t at = 0; at < text.size(); ++at) {
    const bool space = is_space(text[at]);
    if (!space && !is_punctuation(text[at])) continue;
    append_pieces(tokenizer, text.substr(start, at - start), tokens);
    if (!space) append_pieces(tokenizer, text.substr(at, 1), tokens);
    start = at + 1;
  }
  append_pieces(tokenizer, text.substr(start), tokens);
}

}  // namespace

bool WordPiece::encode(std::string_view utf8, Scratch& scratch) const {
  Tokens& tokens = scratch.tokens;
  tokens.clear();
  if (!decode_utf8(utf8, scratch.raw)) return false;
  split_at_tokens(vocabulary, EntryKind::RawToken, scratch.raw, tokens, [&](Text raw) {
    normalizer.apply(raw, scratch.normal);
    split_at_tokens(vocabulary, EntryKind::NormalToken, scratch.normal, tokens,
                    [&](Text normal) { append_words(*this, normal, tokens); });
  });
  return true;
}

}  // namespace tael::text
