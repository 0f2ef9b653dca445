#include "json/writer.h"

#include <algorithm>

#include <fmt/core.h>

#include "base/utf8.h"

namespace tael {
namespace {

bool needs_escape(unsigned char byte) { return byte < ' ' || byte == '"' || byte == '\\'; }

void append_escaped(std::string_view utf8, std::string& text) {
  for (const char byte : utf8) {
    if (!needs_escape(byte))
      text += byte;
    else if (byte == '"' || byte == '\\')
      text.append({'\\', byte});
    else
      text += fmt::format("\\u{:04x}", static_cast<int>(byte));
  }
}

}  // namespace

JsonWriter& JsonWriter::value(std::string_view string) {
  separate();
  text_ += '"';
  const auto is_plain = [](unsigned char byte) { return byte < 0x80 && !needs_escape(byte); };
  if (std::ranges::all_of(string, is_plain)) {
    text_ += string;
    string = {};
  }
  while (!string.empty()) {
    const size_t valid = valid_utf8_length(string);
    append_escaped(string.substr(0, valid), text_);
    if (valid < string.size()) text_ += "\\ufffd";
    string.remove_prefix(std::min(valid + 1, string.size()));
  }
  text_ += '"';
  return *this;
}

}  // namespace tael
