#include "table/encoding.h"

#include <algorithm>
#include <array>
#include <cstdint>
#include <memory>
#include <optional>
#include <set>

#include <iconv.h>
#include <uchardet/uchardet.h>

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

// The distinct cells that are not all ASCII. The digits and delimiters around them would only
// dilute the evidence.
std::string cells_beyond_ascii(std::string_view bytes) {
  constexpr std::string_view kBreaks = "\r\n\t,;\"";
  std::set<std::string_view> cells;
  std::string sample;
  while (ascii_length(bytes) < bytes.size()) {
    const size_t at = ascii_length(bytes);
    const size_t start = bytes.find_last_of(kBreaks, at) + 1;
    const size_t end = std::min(bytes.find_first_of(kBreaks, at), bytes.size());
    const std::string_view cell = bytes.substr(start, end - start);
    if (cells.insert(cell).second) sample.append(cell).append(" ");
    bytes.remove_prefix(end);
  }
  return sample;
}

// What uchardet takes the sample for, once it has been shown it until it has seen `least_bytes`. It
// gives no verdict on Chinese for a few characters.
std::string detect_encoding(std::string_view sample, size_t least_bytes) {
  const std::unique_ptr<uchardet, void (*)(uchardet_t)> detector(uchardet_new(), uchardet_delete);
  std::string shown(sample);
  while (!sample.empty() && shown.size() < least_bytes) shown += sample;
  uchardet_handle_data(detector.get(), shown.data(), shown.size());
  uchardet_data_end(detector.get());
  return uchardet_get_charset(detector.get());
}

// A few names cannot tell these apart, and they agree on the letters that Western names have.
constexpr std::string_view kLatinEncodings[] = {
    "ISO-8859-1",   "ISO-8859-2",   "ISO-8859-3",   "ISO-8859-4",        "ISO-8859-9",
    "ISO-8859-10",  "ISO-8859-13",  "ISO-8859-15",  "ISO-8859-16",       "WINDOWS-1250",
    "WINDOWS-1252", "WINDOWS-1257", "WINDOWS-1258", "MAC-CENTRALEUROPE", "IBM852",
    "IBM865",       "VISCII"};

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

  const std::string sample = cells_beyond_ascii(bytes);
  if (chinese && detect_encoding(sample, 4096) == kGb18030) return kGb18030;
  const std::string detected = detect_encoding(sample, 0);
  const bool is_latin = std::ranges::count(kLatinEncodings, detected) > 0;
  // A word or two are too little for uchardet, whose answer where no language fits is WINDOWS-1252.
  // Text that is all in the common Chinese characters is then taken for that.
  const bool is_unplaced = detected == "WINDOWS-1252" || (!is_latin && sample.size() < 16);
  if (chinese && is_unplaced && count_names(sample, true, "GB2312", {})) return kGb18030;
  if (western && is_latin) return kWindows1252;
  return {};
}

bool has_likelier_reading(std::string_view bytes) {
  if (!evident_encoding(bytes.substr(0, 4096)).empty() ||
      guess_encoding(bytes, true, {}) != kWindows1252)
    return false;
  const std::string sample = cells_beyond_ascii(bytes);
  std::string ours;
  std::string likelier;
  Transcoder(kWindows1252).append(sample, ours);
  Transcoder(detect_encoding(sample, 0)).append(sample, likelier);
  return ours != likelier;
}

std::string decode_text(std::string_view bytes) {
  std::string_view encoding = evident_encoding(bytes.substr(0, 4096));
  if (encoding.empty()) encoding = guess_encoding(bytes, true, {});
  std::string text;
  if (Transcoder(encoding.empty() ? kUtf8 : encoding).append(bytes, text) < bytes.size()) {
    fail(ErrorCode::InvalidArgument,
         "line {}: the text is damaged, or its encoding is unclear; save the file as UTF-8",
         std::ranges::count(text, '\n') + 1);
  }
  if (text.starts_with(kByteOrderMark)) text.erase(0, kByteOrderMark.size());
  return text;
}

}  // namespace tael
