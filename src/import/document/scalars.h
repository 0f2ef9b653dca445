#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

// Small pieces of text in model files.

namespace tael {

std::string_view trim_space(std::string_view text);

// The pieces between runs of any of the separators.
std::vector<std::string_view> split_on(std::string_view text, std::string_view separators);

// The start of a piece of a file, in quotes and safe to print.
std::string excerpt(std::string_view text);

// The whole of `text` as a float, double, int32_t, int64_t or uint64_t. A float is rounded once,
// and may be NaN or infinite. An integer may be written as "3.0".
template <class T>
std::optional<T> parse_scalar(std::string_view text);

// The same, but throws InvalidModel.
template <class T>
T scalar_from(std::string_view text);

}  // namespace tael
