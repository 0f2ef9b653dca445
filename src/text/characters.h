#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>

// What tokenizers do to single characters.

namespace tael::text {

// Replaces `characters` with those of `utf8`. False if that is not valid UTF-8.
bool decode_utf8(std::string_view utf8, std::u32string& characters);
// The same, but it keeps the characters that are there.
bool append_decoded(std::string_view utf8, std::u32string& characters);

// The bytes of one character.
class Utf8 {
 public:
  explicit Utf8(char32_t character);

  size_t size() const { return size_; }
  const uint8_t* begin() const { return bytes_.data(); }
  const uint8_t* end() const { return bytes_.data() + size_; }

 private:
  std::array<uint8_t, 4> bytes_{};
  size_t size_;
};

// Replaces `normal` with the text in NFD, or else in NFC, NFKD or NFKC.
void to_normal_form(std::u32string_view text, bool composed, bool compatible,
                    std::u32string& normal);

bool is_space(char32_t character);
bool is_punctuation(char32_t character);

// The steps of Hugging Face's BertNormalizer, in their order.
struct Normalizer {
  bool clean = false;          // Drops control characters, and makes all white space a plain space.
  bool space_chinese = false;  // Makes each Chinese character a word.
  bool strip_accents = false;
  bool lowercase = false;

  // The members as one number, from its lowest bit up. Engine files store it.
  int32_t bits() const { return clean + 2 * space_chinese + 4 * strip_accents + 8 * lowercase; }
  static Normalizer from_bits(int32_t bits) {
    return {(bits & 1) != 0, (bits & 2) != 0, (bits & 4) != 0, (bits & 8) != 0};
  }

  // Replaces `normal`, which allocates only to grow.
  void apply(std::u32string_view text, std::u32string& normal) const;
};

}  // namespace tael::text
