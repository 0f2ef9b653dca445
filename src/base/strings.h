#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <string_view>
#include <unordered_map>

// Comparing and showing the text that people type.

namespace tael {

// Without the spaces, tabs and no-break spaces at its ends.
std::string_view trim(std::string_view text);

bool equal_ignoring_case(std::string_view text, std::string_view lower_case);

// Trimmed and in Unicode's form NFKC, so that text which looks the same is the same.
std::string tidy(std::string_view text);

// What is left of a name without its case, spaces, underscores, hyphens, dots and brackets:
// "Loan Amount" and "loan_amount" have one key. "x_1_2" and "x_12" have two.
std::string name_key(std::string_view name);

// For a message: in quotes, on one line, and cut short if it is long.
std::string in_quotes(std::string_view text);
// "'a', 'b' and 20 more".
std::string list_in_quotes(std::span<const std::string> texts);
std::string join(std::span<const std::string> parts, std::string_view separator = ", ");
// "512 B", "1.5 KiB", "3.0 GiB".
std::string format_bytes(int64_t bytes);
// "1 row", "2 rows".
std::string counted(int64_t count, std::string_view noun);

struct TextHash : std::hash<std::string_view> {
  using is_transparent = void;
};

// It is searched by string_view without allocating.
template <class Value>
using TextMap = std::unordered_map<std::string, Value, TextHash, std::equal_to<>>;

}  // namespace tael
