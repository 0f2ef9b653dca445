#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>

namespace tael {

// The name that `word` is most likely a misspelling of, if any is near enough.
std::optional<std::string> nearest_name(std::string_view word, std::span<const std::string> names);

}  // namespace tael
