#pragma once

#include <string>
#include <string_view>

// What BERT's tokenizer does to single characters.

namespace tael::text {

// Replaces `characters` with those of `utf8`. False if that is not valid UTF-8.
bool decode_utf8(std::string_view utf8, std::u32string& characters);

bool is_space(char32_t character);
bool is_punctuation(char32_t character);

// The steps of Hugging Face's BertNormalizer, in their order.
struct Normalizer {
  bool clean = false;          // Drops control characters, and makes all white space a plain space.
  bool space_chinese = false;  // Makes each Chinese character a word.
  bool strip_accents = false;
  bool lowercase = false;

  // Replaces `normal`, which allocates only to grow.
  void apply(std::u32string_view text, std::u32string& normal) const;
};

}  // namespace tael::text
