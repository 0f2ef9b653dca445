#include "import/text/tokenizer_steps.h"

#include <algorithm>

#include <boost/archive/iterators/binary_from_base64.hpp>
#include <boost/archive/iterators/transform_width.hpp>

#include "import/document/scalars.h"
#include "text/characters.h"
#include "text/pattern.h"
#include "text/steps.h"

namespace tael {
namespace {

using text::append_step;
using text::Delimiter;
using text::Matcher;
using text::StepKind;
using StepList = std::vector<int32_t>;

// What these parts have built in.
constexpr std::u32string_view kByteLevelWords =
    UR"('s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+)";
constexpr std::u32string_view kWordsAndSigns =
    UR"([\p{Alphabetic}\p{M}\p{Nd}\p{Pc}\p{Join_Control}]+|)"
    UR"([^\p{Alphabetic}\p{M}\p{Nd}\p{Pc}\p{Join_Control}\s]+)";
constexpr std::u32string_view kNmtDropped = UR"([\x01-\x08\x0B\x0E-\x1F\x7F\x{8F}\x{9F}])";
constexpr std::u32string_view kNmtSpaces =
    UR"([\t\n\f\r\x{1680}\x{200B}-\x{200F}\x{2028}\x{2029}\x{2581}\x{FEFF}\x{FFFD}])";

struct TextPattern {
  Matcher matcher;
  std::u32string text;
};

TextPattern regex_pattern(std::u32string_view text) {
  return {Matcher::Regex, std::u32string(text)};
}

TextPattern read_pattern(const Element& pattern) {
  const std::optional<Element> regex = pattern.find("Regex");
  if (!regex) return {Matcher::Literal, characters_of(pattern["String"].string())};
  std::u32string text = characters_of(regex->string());
  regex->blame([&] { text::check_regex(text); });
  return {Matcher::Regex, std::move(text)};
}

void add_replacing(const TextPattern& pattern, std::u32string_view content, StepList& steps) {
  if (pattern.matcher == Matcher::Literal && pattern.text.empty()) return;
  append_step({StepKind::Replace, 0, pattern.matcher, pattern.text, content}, steps);
}

void add_splitting(const TextPattern& pattern, Delimiter rule, StepList& steps,
                   bool inverted = false) {
  const int32_t option = static_cast<int32_t>(rule) | (inverted ? text::kInverted : 0);
  append_step({StepKind::Split, option, pattern.matcher, pattern.text}, steps);
}

void add_prefix(std::u32string_view prefix, int32_t when, StepList& steps) {
  append_step({.kind = StepKind::Prefix, .option = when, .content = prefix}, steps);
}

Delimiter read_delimiter(const Element& part) {
  constexpr std::string_view kNames[] = {"Removed", "Isolated", "MergedWithPrevious",
                                         "MergedWithNext", "Contiguous"};
  const std::optional<Element> behavior = part.find("behavior");
  if (!behavior) return Delimiter::Isolated;
  const auto* found = std::ranges::find(kNames, behavior->string());
  behavior->check(found != std::end(kNames), "{} is unknown", excerpt(behavior->string()));
  return static_cast<Delimiter>(found - kNames);
}

std::vector<uint8_t> read_base64(const Element& element) {
  namespace iterators = boost::archive::iterators;
  using Bytes = iterators::transform_width<iterators::binary_from_base64<const char*>, 8, 6>;
  const std::string_view text = element.string();
  element.check(text.size() % 4 == 0, "expected base64");
  std::vector<uint8_t> bytes;
  try {
    bytes.assign(Bytes(text.begin()), Bytes(text.end()));
  } catch (const iterators::dataflow_exception&) {
    element.reject("expected base64");
  }
  bytes.resize(bytes.size() - (text.ends_with("==") ? 2 : text.ends_with('=') ? 1 : 0));
  return bytes;
}

// The trie's size in bytes, the trie, and then the replacements. Numbers are little-endian.
void add_character_map(const Element& encoded, StepList& steps) {
  const std::vector<uint8_t> bytes = read_base64(encoded);
  const auto word_at = [&](size_t at) {
    encoded.check(at + 4 <= bytes.size(), "the table is truncated");
    char32_t word = 0;
    for (size_t byte = 4; byte-- > 0;) word = word << 8 | bytes[at + byte];
    return word;
  };
  std::u32string trie;
  while (trie.size() < word_at(0) / 4) trie += word_at(4 + 4 * trie.size());
  const std::u32string replacements(bytes.begin() + 4 + 4 * std::ssize(trie), bytes.end());
  append_step({.kind = StepKind::CharacterMap, .pattern = trie, .content = replacements}, steps);
}

void add_metaspace(const Element& part, StepList& steps) {
  const std::u32string mark = characters_of(part["replacement"].string());
  part["replacement"].check(mark.size() == 1, "expected one character");
  add_replacing({Matcher::Literal, U" "}, mark, steps);

  const std::optional<Element> stated = part.find("prepend_scheme");
  const std::string_view scheme = !flag_of(part, "add_prefix_space", true) ? "never"
                                  : stated                                 ? stated->string()
                                                                           : "always";
  part.check(scheme == "always" || scheme == "first" || scheme == "never",
             "the prepend_scheme {} is unknown", excerpt(scheme));
  if (scheme != "never")
    add_prefix(mark, text::kUnlessPresent | (scheme == "first" ? text::kOnlyAtStartOfText : 0),
               steps);
  if (flag_of(part, "split", true))
    add_splitting({Matcher::Literal, mark}, Delimiter::WithNext, steps);
}

}  // namespace

void read_normalizer(const Element& part, StepList& steps) {
  const std::string_view type = part["type"].string();
  if (type == "Sequence") {
    for (const Element& each : part.items_of("normalizers")) read_normalizer(each, steps);
  } else if (type == "BertNormalizer") {
    const bool lowercase = flag_of(part, "lowercase", true);
    const text::Normalizer bert{flag_of(part, "clean_text", true),
                                flag_of(part, "handle_chinese_chars", true),
                                flag_of(part, "strip_accents", lowercase), lowercase};
    append_step({StepKind::Bert, bert.bits()}, steps);
  } else if (type == "Lowercase") {
    append_step({StepKind::Bert, text::Normalizer{.lowercase = true}.bits()}, steps);
  } else if (type == "NFC" || type == "NFD" || type == "NFKC" || type == "NFKD") {
    const int32_t form =
        (type.ends_with('C') ? text::kComposed : 0) | (type[2] == 'K' ? text::kCompatible : 0);
    append_step({StepKind::Unicode, form}, steps);
  } else if (type == "Strip") {
    const int32_t ends = (flag_of(part, "strip_left", true) ? text::kAtStart : 0) |
                         (flag_of(part, "strip_right", true) ? text::kAtEnd : 0);
    append_step({StepKind::Strip, ends}, steps);
  } else if (type == "StripAccents") {
    add_replacing(regex_pattern(UR"(\p{M})"), {}, steps);
  } else if (type == "Replace") {
    add_replacing(read_pattern(part["pattern"]), characters_of(part["content"].string()), steps);
  } else if (type == "Prepend") {
    add_prefix(characters_of(part["prepend"].string()), 0, steps);
  } else if (type == "Nmt") {
    add_replacing(regex_pattern(kNmtDropped), {}, steps);
    add_replacing(regex_pattern(kNmtSpaces), U" ", steps);
  } else if (type == "Precompiled") {
    add_character_map(part["precompiled_charsmap"], steps);
  } else if (type == "ByteLevel") {
    append_step({StepKind::Bytes}, steps);
  } else {
    refuse_part(part, "one of the normalizers in docs/reference/text.md");
  }
}

void read_pre_tokenizer(const Element& part, StepList& steps) {
  const std::string_view type = part["type"].string();
  if (type == "Sequence") {
    for (const Element& each : part.items_of("pretokenizers")) read_pre_tokenizer(each, steps);
  } else if (type == "BertPreTokenizer") {
    add_splitting({Matcher::Space}, Delimiter::Removed, steps);
    add_splitting({Matcher::Punctuation}, Delimiter::Isolated, steps);
  } else if (type == "ByteLevel") {
    if (flag_of(part, "add_prefix_space", true)) add_prefix(U" ", text::kUnlessPresent, steps);
    if (flag_of(part, "use_regex", true))
      add_splitting(regex_pattern(kByteLevelWords), Delimiter::Isolated, steps);
    append_step({StepKind::Bytes}, steps);
  } else if (type == "Metaspace") {
    add_metaspace(part, steps);
  } else if (type == "WhitespaceSplit") {
    add_splitting({Matcher::Space}, Delimiter::Removed, steps);
  } else if (type == "Whitespace") {
    add_splitting(regex_pattern(kWordsAndSigns), Delimiter::Removed, steps, true);
  } else if (type == "Punctuation") {
    add_splitting({Matcher::Punctuation}, read_delimiter(part), steps);
  } else if (type == "Digits") {
    const bool each = flag_of(part, "individual_digits", false);
    add_splitting(regex_pattern(UR"(\p{N})"), each ? Delimiter::Isolated : Delimiter::Contiguous,
                  steps);
  } else if (type == "CharDelimiterSplit") {
    add_splitting({Matcher::Literal, characters_of(part["delimiter"].string())}, Delimiter::Removed,
                  steps);
  } else if (type == "Split") {
    add_splitting(read_pattern(part["pattern"]), read_delimiter(part), steps,
                  flag_of(part, "invert", false));
  } else {
    refuse_part(part, "one of the pre-tokenizers in docs/reference/text.md");
  }
}

std::u32string characters_of(std::string_view utf8) {
  std::u32string characters;
  check_model(text::decode_utf8(utf8, characters), "{} is not valid UTF-8", excerpt(utf8));
  return characters;
}

bool flag_of(const Element& part, std::string_view member, bool otherwise) {
  const std::optional<Element> stated = part.find(member);
  return stated ? stated->number<int32_t>() != 0 : otherwise;
}

void refuse_part(const Element& part, std::string_view known) {
  part["type"].reject(fmt::format("this must be {}, not {}", known, excerpt(part["type"].string())),
                      ErrorCode::Unsupported);
}

}  // namespace tael
