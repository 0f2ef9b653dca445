#pragma once

#include <cstdint>
#include <string_view>

namespace tael {

// CityHash64 as its first release (Pike and Alakuijala, 2011) defined it, which CatBoost has kept.
// Later releases give other values.
uint64_t city_hash_v1(std::string_view text);

}  // namespace tael
