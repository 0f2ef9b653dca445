#pragma once

#include <span>
#include <string>
#include <string_view>

namespace tael {

constexpr std::string_view kUtf8 = "UTF-8";
constexpr std::string_view kWindows1252 = "Windows-1252";
constexpr std::string_view kGb18030 = "GB18030";
constexpr std::string_view kByteOrderMark = "\uFEFF";

// Converts one encoding, by any name that iconv knows, to UTF-8.
class Transcoder {
 public:
  // Throws InvalidArgument for an unknown name.
  explicit Transcoder(std::string_view encoding);
  ~Transcoder();
  Transcoder(const Transcoder&) = delete;
  Transcoder& operator=(const Transcoder&) = delete;

  // Appends the longest valid start of `bytes`, and returns its length.
  size_t append(std::string_view bytes, std::string& text);

  // Whether what append() left over is too long to be the start of one character.
  static bool is_invalid(size_t left_over) { return left_over >= 4; }

 private:
  void* converter_ = nullptr;  // Null for UTF-8.
};

// What a file's first bytes show: by a byte-order mark, or by the zeros of UTF-16. Empty if
// nothing.
std::string_view evident_encoding(std::string_view start);

// UTF-8, Windows-1252 or GB18030, for bytes that are not all ASCII; empty if they do not tell.
// Validity and the `names` come first, and uchardet judges the rest.
// `names` are those that the text is likely to hold. Unless `whole`, the last character may be cut.
std::string_view guess_encoding(std::string_view bytes, bool whole,
                                std::span<const std::string> names);

// A whole file as UTF-8, without a byte-order mark. Throws InvalidArgument, with the line, if its
// encoding is unclear.
std::string decode_text(std::string_view bytes);

// Whether decode_text takes the bytes for Windows-1252, although uchardet finds likelier an
// encoding in which they spell other letters.
bool has_likelier_reading(std::string_view bytes);

}  // namespace tael
