#pragma once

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

}  // namespace tael
