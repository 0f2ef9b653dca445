#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>

namespace tael {

std::string join(std::span<const std::string> parts, std::string_view separator = ", ");

// "512 B", "1.5 KiB", "3.0 GiB".
std::string format_bytes(int64_t bytes);

}  // namespace tael
