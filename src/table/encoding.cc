#include "table/encoding.h"

#include <array>
#include <cstdint>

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

}  // namespace tael
