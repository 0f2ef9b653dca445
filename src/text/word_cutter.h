#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

namespace re2 {
class RE2;
}

namespace tael::text {

// Engine files store these numbers.
enum class Lowering : uint8_t { None, Ascii, Unicode };

// Replaces `lower` with the valid UTF-8 `text` in lower case, one character for one.
void to_lower_case(std::string_view text, Lowering lowering, std::string& lower);

// Cuts a text into words by regular expressions, as ONNX Runtime's Tokenizer does for
// scikit-learn's vectorisers. The expressions are RE2's, and of two matches the longer wins.
class WordCutter {
 public:
  // Throws InvalidModel for an expression that is not valid.
  explicit WordCutter(const std::string& pattern);
  ~WordCutter();

  // Appends the matches of at least `shortest` characters.
  void find(std::string_view text, int64_t shortest, std::vector<std::string_view>& words) const;
  // Appends the pieces between the matches, if they have at least `shortest` characters.
  void split(std::string_view text, int64_t shortest, std::vector<std::string_view>& words) const;

 private:
  std::unique_ptr<const re2::RE2> pattern_;
};

}  // namespace tael::text
