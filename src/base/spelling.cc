#include "base/spelling.h"

#include <algorithm>
#include <cctype>
#include <numeric>
#include <utility>
#include <vector>

namespace tael {
namespace {

// Case is free.
size_t edit_distance(std::string_view from, std::string_view to) {
  std::vector<size_t> row(to.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const unsigned char c : from) {
    size_t diagonal = row[0]++;
    for (size_t i = 1; i < row.size(); ++i) {
      const bool differs = std::tolower(c) != std::tolower(static_cast<unsigned char>(to[i - 1]));
      const size_t cost = std::min({diagonal + differs, row[i] + 1, row[i - 1] + 1});
      diagonal = std::exchange(row[i], cost);
    }
  }
  return row.back();
}

}  // namespace

std::optional<std::string> nearest_name(std::string_view word, std::span<const std::string> names) {
  const auto distance = [&](const std::string& name) { return edit_distance(word, name); };
  const auto nearest = std::ranges::min_element(names, {}, distance);
  if (nearest == names.end() || distance(*nearest) > std::min<size_t>(2, word.size() / 2))
    return {};
  return *nearest;
}

}  // namespace tael
