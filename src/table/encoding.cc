#include "table/encoding.h"

#include <algorithm>
#include <array>
#include <cstdint>
#include <optional>

#include <iconv.h>

#include "base/error.h"
#include "base/strings.h"
#include "base/utf8.h"

namespace tael {
namespace {

using namespace std::string_view_literals;

// Python's names for these are not iconv's.
std::string iconv_name(std::string_view encoding) {
  const std::string key = name_key(encoding);
  if (key == "utf8" || key == "utf8sig") return std::string(kUtf8);
  if (key == "latin1") return "ISO-8859-1";
  if (key == "utf16le" || key == "utf16be") return "UTF-16" + key.substr(5);
  return std::string(encoding);
}

// Zero outside the text.
uint8_t byte_at(std::string_view bytes, size_t at) { return at < bytes.size() ? bytes[at] : 0; }
bool is_letter(uint8_t byte) { return (byte | 0x20) >= 'a' && (byte | 0x20) <= 'z'; }
bool is_accented_letter(uint8_t byte) { return byte >= 0xC0; }

// In Western languages a byte beyond ASCII stands alone, or with one or two more. Where they could
// be Chinese, those must be part of a word.
bool looks_western(std::string_view bytes, bool could_be_chinese) {
  const auto is_punctuation = [](uint8_t byte) { return byte <= 0xA0; };
  int64_t runs = 0;
  int64_t odd_runs = 0;
  for (size_t at = ascii_length(bytes); at < bytes.size(); at += ascii_length(bytes.substr(at))) {
    const size_t start = at;
    while (byte_at(bytes, at) >= 0x80) ++at;
    const std::string_view run = bytes.substr(start, at - start);
    const bool in_word = is_letter(byte_at(bytes, start - 1)) || is_letter(byte_at(bytes, at));
    const bool are_letters = std::ranges::all_of(run, is_accented_letter);
    const bool is_likely =
        (are_letters && (in_word || !could_be_chinese)) || std::ranges::any_of(run, is_punctuation);
    odd_runs += run.size() > 3 || (run.size() > 1 && !is_likely);
    ++runs;
  }
  return odd_runs * 5 <= runs;
}

// Whether most characters are in the first level of GB2312, which has the common ones. `bytes` are
// valid GB18030.
bool looks_chinese(std::string_view bytes) {
  int64_t characters = 0;
  int64_t common = 0;
  for (size_t at = ascii_length(bytes); at + 1 < bytes.size();
       at += ascii_length(bytes.substr(at))) {
    const uint8_t lead = bytes[at];
    const uint8_t trail = bytes[at + 1];
    const bool has_four_bytes = trail >= '0' && trail <= '9';
    const bool in_western_word = is_accented_letter(lead) && is_accented_letter(trail) &&
                                 is_letter(byte_at(bytes, at - 1)) &&
                                 is_letter(byte_at(bytes, at + 2));
    common += has_four_bytes || (lead > 0xA0 && lead <= 0xD7 && trail > 0xA0 && !in_western_word);
    ++characters;
    at = std::min(at + (has_four_bytes ? 4 : 2), bytes.size());
  }
  return common > 0 && common * 2 >= characters;
}

// How many of the names the bytes hold in this encoding. Empty if they are not valid in it.
std::optional<int64_t> count_names(std::string_view bytes, bool whole, std::string_view encoding,
                                   std::span<const std::string> names) {
  std::string text;
  const size_t left_over = bytes.size() - Transcoder(encoding).append(bytes, text);
  if (whole ? left_over > 0 : Transcoder::is_invalid(left_over)) return std::nullopt;
  return std::ranges::count_if(names, [&](auto& name) { return text.find(name) != text.npos; });
}

}  // namespace

Transcoder::Transcoder(std::string_view encoding) {
  const std::string name = iconv_name(encoding);
  if (name == kUtf8) return;
  iconv_t const kFailed = reinterpret_cast<iconv_t>(-1);
  // After a slash come options that would drop characters.
  converter_ = name.find('/') == name.npos ? iconv_open("UTF-8", name.c_str()) : kFailed;
  if (converter_ == kFailed) {
    fail(ErrorCode::InvalidArgument, "the encoding {} is unknown; 'iconv --list' names them all",
         in_quotes(encoding));
  }
}

Transcoder::~Transcoder() {
  if (converter_ != nullptr) iconv_close(converter_);
}

size_t Transcoder::append(std::string_view bytes, std::string& text) {
  if (converter_ == nullptr) {
    const size_t valid = valid_utf8_length(bytes);
    text.append(bytes.substr(0, valid));
    return valid;
  }
  char* in = const_cast<char*>(bytes.data());
  size_t in_left = bytes.size();
  size_t out_left = 4 * bytes.size() + 16;
  text.resize(text.size() + out_left);
  char* out = text.data() + text.size() - out_left;
  iconv(converter_, &in, &in_left, &out, &out_left);
  text.resize(text.size() - out_left);
  return bytes.size() - in_left;
}

std::string_view evident_encoding(std::string_view start) {
  constexpr std::array<std::pair<std::string_view, std::string_view>, 6> kMarks = {{
      {"\xEF\xBB\xBF", kUtf8},
      {"\xFF\xFE\0\0"sv, "UTF-32LE"},
      {"\0\0\xFE\xFF"sv, "UTF-32BE"},
      {"\xFF\xFE", "UTF-16LE"},
      {"\xFE\xFF", "UTF-16BE"},
      {"\x84\x31\x95\x33", kGb18030},
  }};
  for (const auto& [mark, encoding] : kMarks) {
    if (start.starts_with(mark)) return encoding;
  }
  std::array<size_t, 2> zeros{};
  for (size_t at = 0; at < start.size(); ++at) zeros[at % 2] += start[at] == 0;
  if (zeros[1] > start.size() / 8 && zeros[0] <= zeros[1] / 8) return "UTF-16LE";
  if (zeros[0] > start.size() / 8 && zeros[1] <= zeros[0] / 8) return "UTF-16BE";
  return {};
}

std::string_view guess_encoding(std::string_view bytes, bool whole,
                                std::span<const std::string> names) {
  const std::optional<int64_t> utf8 = count_names(bytes, whole, kUtf8, names);
  if (utf8 && (names.empty() || utf8 > 0)) return kUtf8;
  const std::optional<int64_t> western = count_names(bytes, whole, kWindows1252, names);
  const std::optional<int64_t> chinese = count_names(bytes, whole, kGb18030, names);
  if (chinese > 0 && chinese > western) return kGb18030;
  if (utf8) return kUtf8;
  if (western > 0 && western > chinese) return kWindows1252;

  const bool is_western = western && looks_western(bytes, chinese.has_value());
  const bool is_chinese = chinese && looks_chinese(bytes);
  if (is_western == is_chinese) return {};
  return is_western ? kWindows1252 : kGb18030;
}

}  // namespace tael
