#pragma once

#include <span>
#include <string>
#include <string_view>

namespace tael {

struct EncodingGuess {
  // The likeliest of UTF-8, Windows-1252 and GB18030, unless the names show another
  // code page. Empty if the bytes are valid in none.
  std::string_view encoding;
  // Empty if that can be relied on. Otherwise: "a cell is 'x' in Windows-1252 and 'y' in GB18030".
  std::string doubt;
};

// For bytes that are not all ASCII. Validity comes first, and then the `names`, which the text is
// likely to hold. The rest is judged by how well each reading spells words of some language, and by
// uchardet. Unless `whole`, the last character may be cut.
EncodingGuess guess_encoding(std::string_view bytes, bool whole,
                             std::span<const std::string> names);

// What to do about a guess that is in doubt.
enum class IfInDoubt : uint8_t { Refuse, TakeLikeliest };

// A whole file as UTF-8, without a byte-order mark. Throws InvalidArgument, with the cause, if it
// is damaged or its encoding is unclear.
std::string decode_text(std::string_view bytes, IfInDoubt if_in_doubt = IfInDoubt::Refuse);

}  // namespace tael
