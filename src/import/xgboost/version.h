#pragma once

#include <array>
#include <cstdint>

namespace tael::xgboost {

// Major, minor and patch, of the XGBoost that wrote a file.
using Version = std::array<int32_t, 3>;

}  // namespace tael::xgboost
