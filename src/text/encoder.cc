#include "text/encoder.h"

#include <algorithm>
#include <limits>

#include "text/characters.h"
#include "text/pattern.h"
#include "text/rewriting.h"

namespace tael::text {
namespace {

// The steps that a piece has yet to go through.
struct Remaining {
  Steps steps;
  size_t depth = 0;  // How many came before.
};

// One text's way through the steps. Each function returns false if the text has no result.
class Encoding {
 public:
  Encoding(const Encoder& encoder, Encoder::Scratch& scratch)
      : encoder_(encoder),
        scratch_(scratch),
        most_(std::min<size_t>(most_rewritten(scratch.raw.size()),
                               std::numeric_limits<int32_t>::max() - 1)) {}

  bool run(Piece piece, Remaining rest) {
    while (!piece.text.empty()) {
      if (rest.steps.empty()) {
        spelt_ += piece.text.size();
        return spelt_ <= most_ &&
               encoder_.subwords.append(piece.text, scratch_.subwords, scratch_.tokens);
      }
      const Step step = take_step(rest.steps);
      std::u32string& buffer = scratch_.rewritten[rest.depth++];
      if (step.kind == StepKind::AddedTokens) return find_added_tokens(step, piece, rest);
      if (step.kind == StepKind::Split) return split(step, piece, rest);
      if (!rewrite(step, piece, buffer, most_)) return false;
    }
    return true;
  }

 private:
  bool run_part(Piece piece, size_t start, size_t end, Remaining rest) {
    return start >= end ||
           run({piece.text.substr(start, end - start), piece.starts_text && start == 0}, rest);
  }

  bool find_added_tokens(const Step& step, Piece piece, Remaining rest) {
    const std::u32string_view text = piece.text;
    size_t done = 0;
    for (size_t at = 0; at < text.size();) {
      const Vocabulary::Match match = encoder_.subwords.vocabulary.longest(
          static_cast<EntryKind>(step.option), text.substr(at));
      if (match.length == 0) {
        ++at;
        continue;
      }
      size_t start = at;
      if (std::ranges::count(encoder_.strip_before, match.token) > 0) {
        while (start > done && is_space(text[start - 1])) --start;
      }
      if (!run_part(piece, done, start, rest)) return false;
      scratch_.tokens.push_back(match.token);
      const size_t stripped = done;
      done = at += match.length;
      if (std::ranges::count(encoder_.strip_after, match.token) > 0) {
        for (done = std::max(done, stripped); done < text.size() && is_space(text[done]);) ++done;
      }
    }
    return run_part(piece, done, text.size(), rest);
  }

  bool split(const Step& step, Piece piece, Remaining rest) {
    const auto rule = static_cast<Delimiter>(step.option % kInverted);
    const bool is_inverted = (step.option & kInverted) != 0;
    size_t pending = 0;  // Where the piece that is being gathered starts.
    bool after_delimiter = false;
    const auto visit = [&](size_t start, size_t end, bool is_match) {
      const bool is_delimiter = is_match != is_inverted;
      const bool joins = (rule == Delimiter::Contiguous && is_delimiter == after_delimiter) ||
                         (rule == Delimiter::WithPrevious && is_delimiter && !after_delimiter) ||
                         (rule == Delimiter::WithNext && !is_delimiter && after_delimiter);
      after_delimiter = is_delimiter;
      if (joins) return true;
      const size_t first = pending;
      pending = rule == Delimiter::Removed && is_delimiter ? end : start;
      return run_part(piece, first, start, rest);
    };
    return for_each_segment(step, piece.text, visit) &&
           run_part(piece, pending, piece.text.size(), rest);
  }

  const Encoder& encoder_;
  Encoder::Scratch& scratch_;
  size_t most_;
  size_t spelt_ = 0;
};

}  // namespace

bool Encoder::encode(std::string_view utf8, Scratch& scratch) const {
  scratch.tokens.clear();
  return decode_utf8(utf8, scratch.raw) &&
         Encoding(*this, scratch).run({scratch.raw, true}, {steps});
}

}  // namespace tael::text
