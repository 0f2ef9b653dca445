#include "text/subwords.h"

#include <algorithm>
#include <array>
#include <functional>
#include <utility>

#include "text/characters.h"

namespace tael::text {
namespace {

using Word = std::u32string_view;

// Spells words into one list of tokens.
class Speller {
 public:
  Speller(const Subwords& subwords, Subwords::Scratch& scratch, std::vector<int32_t>& tokens)
      : vocabulary_(subwords.vocabulary),
        unknown_(subwords.unknown_token),
        scratch_(scratch),
        tokens_(tokens) {}

  bool spell(const WordPiece& method, Word word) {
    const size_t before = tokens_.size();
    const bool too_long = std::ssize(word) > method.longest_word;
    for (EntryKind kind = EntryKind::WordStart; !word.empty(); kind = EntryKind::WordRest) {
      const Vocabulary::Match piece = vocabulary_.longest(kind, word);
      if (too_long || piece.length == 0) {
        tokens_.resize(before);
        tokens_.push_back(unknown_);
        break;
      }
      tokens_.push_back(piece.token);
      word.remove_prefix(piece.length);
    }
    return true;
  }

  bool spell(const BytePairs& method, Word word) {
    if (method.prefers_whole_word && append_entry(word)) return true;
    const size_t before = tokens_.size();
    append_characters(method, word);
    merge_pairs(method, before);
    return true;
  }

  bool spell(const Unigram& method, Word word) {
    if (!find_best_paths(method, word)) return false;
    // The path is walked backwards. Unknown tokens side by side become one.
    std::vector<int32_t>& ends = scratch_.ends;
    ends.clear();
    for (int32_t end = static_cast<int32_t>(word.size()), later = kNoToken; end > 0;) {
      const auto& [score, start, token] = scratch_.paths[end];
      if (token != unknown_ || later != unknown_) ends.push_back(end);
      later = token;
      end = start;
    }
    for (int32_t start = 0; !ends.empty(); start = ends.back(), ends.pop_back()) {
      const int32_t token = scratch_.paths[ends.back()].token;
      const Word piece = word.substr(start, ends.back() - start);
      if (token != unknown_ ||
          !(append_entry(piece) || (method.falls_back_on_bytes && append_bytes(piece))))
        tokens_.push_back(token);
    }
    return true;
  }

 private:
  // These two append nothing, and return false, if the vocabulary lacks what they need.

  bool append_entry(Word entry) {
    const Vocabulary::Match match = vocabulary_.longest(EntryKind::WordStart, entry);
    if (match.length == entry.size()) tokens_.push_back(match.token);
    return match.length == entry.size();
  }

  bool append_bytes(Word text) {
    constexpr Word kDigits = U"0123456789ABCDEF";
    const size_t before = tokens_.size();
    for (const char32_t character : text) {
      for (const uint8_t byte : Utf8(character)) {
        const std::array name{U'<', U'0', U'x', kDigits[byte / 16], kDigits[byte % 16], U'>'};
        if (append_entry({name.data(), name.size()})) continue;
        tokens_.resize(before);
        return false;
      }
    }
    return true;
  }

  // An unknown token waits for the next known character. With none to give, the character is lost.
  void append_characters(const BytePairs& method, Word word) {
    bool owes_unknown = false;
    for (size_t at = 0; at < word.size(); ++at) {
      std::u32string& key = scratch_.key;
      key.clear();
      if (at > 0) append_decoded(method.prefix, key);
      key += word[at];
      if (at + 1 == word.size()) append_decoded(method.suffix, key);

      if (append_entry(key)) {
        if (std::exchange(owes_unknown, false)) tokens_.insert(tokens_.end() - 1, unknown_);
      } else if (!(method.falls_back_on_bytes && append_bytes(key)) && unknown_ != kNoToken) {
        if (std::exchange(owes_unknown, true) && !method.fuses_unknown) tokens_.push_back(unknown_);
      }
    }
    if (owes_unknown) tokens_.push_back(unknown_);
  }

  // The tokens from `first` on become a linked list, with a heap of the pairs that could be joined.
  void merge_pairs(const BytePairs& method, size_t first) {
    auto& symbols = scratch_.symbols;
    auto& heap = scratch_.candidates;
    const auto count = static_cast<int32_t>(tokens_.size() - first);
    symbols.clear();
    for (int32_t at = 0; at < count; ++at) symbols.push_back({tokens_[first + at], at - 1, at + 1});

    const auto merge_at = [&](int32_t place) -> const BytePairs::Merge* {
      if (place < 0 || symbols[place].next == count) return nullptr;
      const auto pair_of = [](const BytePairs::Merge& m) { return std::pair(m.left, m.right); };
      const std::pair pair(symbols[place].token, symbols[symbols[place].next].token);
      const auto found = std::ranges::lower_bound(method.merges, pair, {}, pair_of);
      return found != method.merges.end() && pair_of(*found) == pair ? &*found : nullptr;
    };
    const auto propose = [&](int32_t place) {
      const BytePairs::Merge* merge = merge_at(place);
      if (merge == nullptr) return;
      heap.push_back({merge->rank, place, merge->joined});
      std::ranges::push_heap(heap, std::greater{});
    };

    for (int32_t at = 0; at < count; ++at) propose(at);
    while (!heap.empty()) {
      std::ranges::pop_heap(heap, std::greater{});
      const auto [rank, place, joined] = heap.back();
      heap.pop_back();
      const BytePairs::Merge* merge = merge_at(place);
      if (merge == nullptr || merge->joined != joined) continue;  // A neighbour has changed since.
      auto& left = symbols[place];
      left.token = joined;
      left.next = std::exchange(symbols[left.next].next, count);
      if (left.next < count) symbols[left.next].previous = place;
      propose(left.previous);
      propose(place);
    }

    tokens_.resize(first);
    for (int32_t at = 0; at < count; at = symbols[at].next) tokens_.push_back(symbols[at].token);
  }

  // Viterbi's algorithm. Of two paths that score the same, the one found first stays.
  bool find_best_paths(const Unigram& method, Word word) {
    auto& paths = scratch_.paths;
    paths.assign(word.size() + 1, {});
    for (int32_t start = 0; start < std::ssize(word); ++start) {
      const auto extend = [&](size_t length, int32_t token, double score) {
        auto& best = paths[start + length];
        score += paths[start].score;
        if (best.start < 0 || score > best.score) best = {score, start, token};
      };
      bool knows_character = false;
      vocabulary_.for_each_prefix(EntryKind::WordStart, word.substr(start), [&](auto match) {
        if (match.token >= std::ssize(method.scores)) return;
        extend(match.length, match.token, method.scores[match.token]);
        knows_character |= match.length == 1;
      });
      if (!knows_character) extend(1, unknown_, method.unknown_score);
      if (paths[start + 1].token == kNoToken) return false;
    }
    return true;
  }

  const Vocabulary& vocabulary_;
  int32_t unknown_;
  Subwords::Scratch& scratch_;
  std::vector<int32_t>& tokens_;
};

}  // namespace

bool Subwords::append(Word word, Scratch& scratch, std::vector<int32_t>& tokens) const {
  Speller speller(*this, scratch, tokens);
  return std::visit([&](const auto& each) { return speller.spell(each, word); }, method);
}

}  // namespace tael::text
