// Judges text whose encoding is unknown: by uchardet's statistics, and by the alphabets that ICU
// has for each language.

#include <algorithm>
#include <cstring>

#include <uchardet/uchardet.h>
#include <unicode/uchar.h>
#include <unicode/ucnv.h>
#include <unicode/uloc.h>
#include <unicode/ulocdata.h>
#include <unicode/uniset.h>
#include <unicode/unistr.h>

#include "base/module.h"
#include "table/modules.h"

namespace tael {
namespace {

icu::UnicodeString from_utf8(std::string_view text) {
  return icu::UnicodeString::fromUTF8({text.data(), static_cast<int32_t>(text.size())});
}

// The letters beyond ASCII that a language writes, in both cases.
icu::UnicodeSet alphabet_of(const char* language) {
  icu::UnicodeSet letters;
  UErrorCode status = U_ZERO_ERROR;
  const icu::LocalULocaleDataPointer data(ulocdata_open(language, &status));
  ulocdata_getExemplarSet(data.getAlias(), letters.toUSet(), USET_ADD_CASE_MAPPINGS,
                          ULOCDATA_ES_STANDARD, &status);
  return letters.removeAllStrings().remove(0, 0x7F);
}

const std::vector<icu::UnicodeSet>& all_alphabets() {
  static const std::vector<icu::UnicodeSet> alphabets = [] {
    std::vector<icu::UnicodeSet> all;
    for (int32_t i = 0; i < uloc_countAvailable(); ++i) {
      // Those of the widely written languages have codes of two letters.
      if (std::strlen(uloc_getAvailable(i)) == 2) all.push_back(alphabet_of(uloc_getAvailable(i)));
    }
    return all;
  }();
  return alphabets;
}

// The letters º, ª and µ serve as signs, and no alphabet has them.
bool is_sign(UChar32 character) {
  return u_isalpha(character) == 0 || character == u'º' || character == u'ª' || character == u'µ';
}

// People type ´ for an apostrophe.
bool is_gap(UChar32 character) {
  if (character <= 0x7F) return u_isalpha(character) == 0;
  return u_isUWhiteSpace(character) != 0 || character == u'´' ||
         (character > 0x2000 && u_ispunct(character) != 0);
}

bool is_ideograph(UChar32 character) {
  return u_hasBinaryProperty(character, UCHAR_IDEOGRAPHIC) != 0;
}

// What a byte of some wider encoding may become, when it is read alone.
bool is_accent_or_sign(UChar32 character) {
  return character > 0x7F && u_isUWhiteSpace(character) == 0 && !is_ideograph(character);
}

// Words seldom have a sign beside an accented letter, or an accented capital after a small one, as
// the bytes of Chinese do: 揭 is ½Ò in Windows-1252, and 鑫 is öÎ.
bool is_jumbled(std::u16string_view word) {
  return std::ranges::adjacent_find(word, [](char16_t first, char16_t second) {
           return is_accent_or_sign(first) && is_accent_or_sign(second) &&
                  (is_sign(first) || is_sign(second) ||
                   (u_islower(first) != 0 && u_isupper(second) != 0));
         }) != word.end();
}

// Signs at the ends of a word, as in £5 or m², are no part of it.
void count_word(icu::UnicodeString word, std::span<const icu::UnicodeSet> alphabets,
                WordCensus& census) {
  const int32_t whole_length = word.length();
  if (is_jumbled({word.getBuffer(), static_cast<size_t>(whole_length)})) {
    ++census.words;
    return;
  }
  int32_t first = 0;
  while (first < whole_length && is_sign(word.char32At(first))) ++first;
  word.remove(0, first);
  while (word.length() > 0 && is_sign(word.char32At(word.length() - 1)))
    word.truncate(word.length() - 1);
  census.signs += whole_length - word.length();
  const std::u16string_view letters(word.getBuffer(), word.length());
  if (std::ranges::all_of(letters, [](char16_t letter) { return letter <= 0x7F; })) return;
  ++census.words;
  census.spelled += std::ranges::any_of(
      alphabets, [&](const auto& alphabet) { return alphabet.containsAll(word); });
}

class Charsets : public CharsetsModule {
  std::string detect(std::string_view bytes) const override {
    const std::unique_ptr<uchardet, void (*)(uchardet_t)> detector(uchardet_new(), uchardet_delete);
    uchardet_handle_data(detector.get(), bytes.data(), bytes.size());
    uchardet_data_end(detector.get());
    return uchardet_get_charset(detector.get());
  }

  WordCensus count_words(std::string_view text, const std::string& encoding) const override {
    icu::UnicodeSet writable;
    UErrorCode status = U_ZERO_ERROR;  // An encoding that ICU does not know writes no language.
    const icu::LocalUConverterPointer converter(ucnv_open(encoding.c_str(), &status));
    ucnv_getUnicodeSet(converter.getAlias(), writable.toUSet(), UCNV_ROUNDTRIP_SET, &status);
    std::vector<icu::UnicodeSet> alphabets;
    for (const icu::UnicodeSet& alphabet : all_alphabets()) {
      // An encoding may lack a rare letter of a language that it was made for.
      const int32_t shared = icu::UnicodeSet(alphabet).retainAll(writable).size();
      if (10 * shared >= 9 * alphabet.size())
        alphabets.emplace_back(alphabet).add('A', 'Z').add('a', 'z');
    }
    WordCensus census;
    const icu::UnicodeString all = from_utf8(text).append(u' ');
    for (int32_t start = 0, at = 0; at < all.length(); at = all.moveIndex32(at, 1)) {
      const UChar32 character = all.char32At(at);
      const bool is_enclosed = at > start && is_accent_or_sign(all.char32At(at - 1)) &&
                               is_accent_or_sign(character) &&
                               is_accent_or_sign(all.char32At(at + 1));
      if (!is_ideograph(character) && (is_enclosed || !is_gap(character))) continue;
      count_word(all.tempSubStringBetween(start, at), alphabets, census);
      if (is_ideograph(character)) count_word(icu::UnicodeString(character), alphabets, census);
      start = all.moveIndex32(at, 1);
    }
    return census;
  }
};

}  // namespace
}  // namespace tael

TAEL_EXPORT_MODULE(tael::CharsetsModule, tael::Charsets)
