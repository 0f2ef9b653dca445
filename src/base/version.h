#pragma once

#include <string_view>

namespace tael {

std::string_view version();

}  // namespace tael
