#include "table/encoding_guess.h"

#include <algorithm>
#include <array>
#include <optional>
#include <set>

#include "base/module.h"
#include "base/status.h"
#include "base/strings.h"
#include "base/utf8.h"
#include "table/encoding.h"
#include "table/modules.h"

namespace tael {
namespace {

// So large a share of a reading's words must be spelled in some alphabet. Chinese names often have
// characters that are not among the two thousand which ICU lists.
constexpr double kLeastWesternShare = 0.8;
constexpr double kLeastChineseShare = 0.5;

// For Central European, Cyrillic, Greek, Turkish, Hebrew, Arabic and Baltic text.
constexpr std::array<std::string_view, 8> kOtherCodePages = {
    "Windows-1250", "ISO-8859-2",   "Windows-1251", "Windows-1253",
    "Windows-1254", "Windows-1255", "Windows-1256", "Windows-1257"};

// The distinct cells that are not all ASCII. The digits and delimiters around them would only
// dilute the evidence.
std::vector<std::string_view> cells_beyond_ascii(std::string_view bytes) {
  constexpr std::string_view kBreaks = "\r\n\t,;\"";
  constexpr size_t kEnough = 4096;
  std::set<std::string_view> seen;
  std::vector<std::string_view> cells;
  while (cells.size() < kEnough && ascii_length(bytes) < bytes.size()) {
    const size_t at = ascii_length(bytes);
    const size_t start = bytes.find_last_of(kBreaks, at) + 1;
    const size_t end = std::min(bytes.find_first_of(kBreaks, at), bytes.size());
    const std::string_view cell = bytes.substr(start, end - start);
    if (seen.insert(cell).second) cells.push_back(cell);
    bytes.remove_prefix(end);
  }
  return cells;
}

// Empty if the bytes are not valid in the encoding, or iconv does not know it.
std::optional<std::string> read_as(std::string_view bytes, bool whole, std::string_view encoding) {
  std::string text;
  size_t left_over = 0;
  if (!attempt([&] { left_over = bytes.size() - Transcoder(encoding).append(bytes, text); }).ok())
    return std::nullopt;
  if (whole ? left_over > 0 : Transcoder::is_invalid(left_over)) return std::nullopt;
  return text;
}

// Weighs the readings of text that is not UTF-8, and that holds no name which was expected.
class EncodingJudge {
 public:
  EncodingJudge(std::string_view bytes, bool whole) : cells_(cells_beyond_ascii(bytes)) {
    if (!whole && cells_.size() > 1 && cells_.back().end() == bytes.end()) cells_.pop_back();
    for (const std::string_view cell : cells_) sample_.append(cell).append(" ");
    verdict_ = charsets_.detect(sample_);
  }

  EncodingGuess choose(bool may_be_western, bool may_be_chinese) const {
    const std::optional<WordCensus> western =
        may_be_western ? census_in(kWindows1252, kWindows1252) : std::nullopt;
    const std::optional<WordCensus> chinese =
        may_be_chinese ? census_in(kGb18030, "GB2312") : std::nullopt;
    const double western_share = western ? western->share() : -1;
    const double chinese_share = chinese ? chinese->share() : -1;
    if (chinese && chinese_share > western_share) {
      const bool is_sure = chinese_share >= kLeastChineseShare || is_detected_as_chinese();
      return {kGb18030, is_sure ? "" : describe_doubt(kGb18030)};
    }
    if (!western) return {{}, describe_doubt(kGb18030)};
    if (western_share < kLeastWesternShare)
      return {kWindows1252, describe_doubt(likeliest_rival(may_be_chinese))};
    if (chinese && chinese_share == western_share) {
      // 否 is ·ñ in Windows-1252, and the Ç and Ã of EDUCAÇÃO are 敲 in GB18030.
      if (is_detected_as_chinese() || (chinese->words > 0 && western->signs > 0)) return {kGb18030};
      if (verdict_ != "ISO-8859-1") return {kWindows1252, describe_doubt(kGb18030)};
    }
    return {kWindows1252, is_rival(western_share) ? describe_doubt(verdict_) : ""};
  }

 private:
  // `alphabets` is the encoding that says which languages the text may be in.
  std::optional<WordCensus> census_in(std::string_view encoding, std::string_view alphabets) const {
    const std::optional<std::string> text = read_as(sample_, false, encoding);
    if (!text || encoding.empty()) return std::nullopt;
    return charsets_.count_words(*text, std::string(alphabets));
  }

  double share_in(std::string_view encoding) const {
    const std::optional<WordCensus> census = census_in(encoding, encoding);
    return census && census->words > 0 ? census->share() : -1;
  }

  // uchardet gives no verdict on Chinese until it has seen some kilobytes.
  bool is_detected_as_chinese() const {
    std::string repeated = sample_;
    while (repeated.size() < 4096) repeated += sample_;
    return charsets_.detect(repeated) == kGb18030;
  }

  // On a few words, uchardet names some rare encoding at random. It is heeded where its reading is
  // the better one, or is as good and is in a code page that spreadsheets save.
  bool is_rival(double western_share) const {
    if (read_as(sample_, false, verdict_) == read_as(sample_, false, kWindows1252)) return false;
    const double share = share_in(verdict_);
    return share > western_share || (share == western_share && verdict_.starts_with("WINDOWS-"));
  }

  std::string likeliest_rival(bool may_be_chinese) const {
    std::string best(may_be_chinese ? kGb18030 : "");
    double best_share = 0;
    for (const std::string& rival : {std::string("WINDOWS-1250"), verdict_}) {
      if (const double share = share_in(rival); rival != "WINDOWS-1252" && share > best_share)
        std::tie(best, best_share) = std::pair(rival, share);
    }
    return best.empty() ? std::string(kGb18030) : best;
  }

  std::string describe_doubt(std::string_view rival) const {
    const auto reading = [](std::string_view cell, std::string_view encoding) {
      const std::optional<std::string> text = read_as(cell, true, encoding);
      return text ? in_quotes(*text) : "invalid";
    };
    const auto differs = [&](std::string_view cell) {
      return reading(cell, kWindows1252) != reading(cell, rival);
    };
    const auto found = std::ranges::find_if(cells_, differs);
    const std::string_view cell = found == cells_.end() ? cells_.front() : *found;
    return fmt::format("a cell is {} in {} and {} in {}", reading(cell, kWindows1252), kWindows1252,
                       reading(cell, rival), rival);
  }

  const CharsetsModule& charsets_ = load_module<CharsetsModule>();
  std::vector<std::string_view> cells_;
  std::string sample_;
  std::string verdict_;  // uchardet's. It may be empty.
};

}  // namespace

EncodingGuess guess_encoding(std::string_view bytes, bool whole,
                             std::span<const std::string> names) {
  const auto count_names = [&](std::string_view encoding) -> std::optional<int64_t> {
    const std::optional<std::string> text = read_as(bytes, whole, encoding);
    if (!text) return std::nullopt;
    return std::ranges::count_if(names, [&](auto& name) { return text->find(name) != text->npos; });
  };
  const std::optional<int64_t> utf8 = count_names(kUtf8);
  if (utf8 && (names.empty() || utf8 > 0)) return {kUtf8};
  const std::optional<int64_t> western = count_names(kWindows1252);
  const std::optional<int64_t> chinese = count_names(kGb18030);
  if (chinese > 0 && chinese > western) return {kGb18030};
  if (utf8) return {kUtf8};
  const auto other = std::ranges::max_element(kOtherCodePages, {}, count_names);
  if (const auto found = count_names(*other); found > 0 && found > western) return {*other};
  if (western > 0 && western > chinese) return {kWindows1252};
  return EncodingJudge(bytes, whole).choose(western.has_value(), chinese.has_value());
}

std::string decode_text(std::string_view bytes, IfInDoubt if_in_doubt) {
  EncodingGuess guess{evident_encoding(bytes.substr(0, 4096))};
  if (guess.encoding.empty()) guess = guess_encoding(bytes, true, {});
  if (!guess.doubt.empty() && !guess.encoding.empty() && if_in_doubt == IfInDoubt::Refuse) {
    fail(ErrorCode::InvalidArgument, "the encoding is unclear: {}; save the file as UTF-8",
         guess.doubt);
  }
  std::string text;
  if (Transcoder(guess.encoding.empty() ? kUtf8 : guess.encoding).append(bytes, text) <
      bytes.size()) {
    fail(ErrorCode::InvalidArgument,
         "line {}: the text is damaged, or its encoding is unclear; save the file as UTF-8",
         std::ranges::count(text, '\n') + 1);
  }
  if (text.starts_with(kByteOrderMark)) text.erase(0, kByteOrderMark.size());
  return text;
}

}  // namespace tael
