#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "table/row_schema.h"

namespace tael {

using FieldSet = std::vector<int32_t>;  // Ascending.

// Whom a CatBoost combination stands for. CatBoost itself credits only the categories that it takes
// whole, and not the fields of the splits within it.
enum class Combinations : uint8_t { AllFields, WholeCategories };

// The fields that each element of a value comes from. Empty if one mixes fields in any way but as
// CatBoost's combinations do.
std::optional<std::vector<FieldSet>> find_column_sources(const Graph& graph,
                                                         const RowSchema& schema, ValueId value,
                                                         Combinations combinations);

// Whether each element of a value is a float64 sum of terms that each come from one field. In
// float32, the sum's own rounding would show in the differences that tell the terms apart.
bool is_additive(const Graph& graph, const RowSchema& schema, ValueId value);

}  // namespace tael
