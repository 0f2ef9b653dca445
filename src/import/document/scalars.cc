#include "import/document/scalars.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <cstdint>
#include <utility>

#include <fast_float/fast_float.h>

#include "base/error.h"

namespace tael {

std::string_view trim_space(std::string_view text) {
  const auto is_space = [](char c) { return c == ' ' || c == '\t' || c == '\r' || c == '\n'; };
  while (!text.empty() && is_space(text.front())) text.remove_prefix(1);
  while (!text.empty() && is_space(text.back())) text.remove_suffix(1);
  return text;
}

std::vector<std::string_view> split_on(std::string_view text, std::string_view separators) {
  std::vector<std::string_view> pieces;
  size_t start = text.find_first_not_of(separators);
  while (start != std::string_view::npos) {
    const size_t end = text.find_first_of(separators, start);
    pieces.push_back(text.substr(start, end - start));
    start = text.find_first_not_of(separators, end);
  }
  return pieces;
}

std::string excerpt(std::string_view text) {
  constexpr size_t kLongest = 60;
  std::string shown(text.substr(0, kLongest));
  std::ranges::replace_if(shown, [](unsigned char c) { return c < ' ' || c == 0x7f; }, '?');
  return fmt::format("'{}{}'", shown, text.size() > kLongest ? "..." : "");
}

template <class T>
std::optional<T> parse_scalar(std::string_view text) {
  const char* begin = text.data();
  const char* end = begin + text.size();
  T value{};
  if constexpr (std::is_floating_point_v<T>) {
    const auto [stop, error] = fast_float::from_chars(begin, end, value);
    if (error != std::errc::invalid_argument && stop == end) return value;
  } else {
    const auto [stop, error] = std::from_chars(begin, end, value);
    if (error == std::errc() && stop == end) return value;
    const std::optional<double> real = parse_scalar<double>(text);
    if (real && std::abs(*real) < 0x1p53 && *real == std::trunc(*real) &&
        std::in_range<T>(static_cast<int64_t>(*real))) {
      return static_cast<T>(*real);
    }
  }
  return std::nullopt;
}

template <class T>
T scalar_from(std::string_view text) {
  if (const std::optional<T> value = parse_scalar<T>(text)) return *value;
  if (std::is_floating_point_v<T>)
    fail(ErrorCode::InvalidModel, "expected a number, but found {}", excerpt(text));
  fail(ErrorCode::InvalidModel, "expected a {}-bit integer, but found {}", 8 * sizeof(T),
       excerpt(text));
}

template std::optional<float> parse_scalar(std::string_view);
template std::optional<double> parse_scalar(std::string_view);
template std::optional<int32_t> parse_scalar(std::string_view);
template std::optional<int64_t> parse_scalar(std::string_view);
template std::optional<uint64_t> parse_scalar(std::string_view);
template float scalar_from(std::string_view);
template double scalar_from(std::string_view);
template int32_t scalar_from(std::string_view);
template int64_t scalar_from(std::string_view);
template uint64_t scalar_from(std::string_view);

}  // namespace tael
