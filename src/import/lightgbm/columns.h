#pragma once

#include <span>
#include <string>
#include <vector>

#include "import/lightgbm/model_text.h"
#include "ir/graph.h"

namespace tael::lightgbm {

// The features' names, and the categories that pandas gave them. The file lists the categories of
// each such column in order, but not which columns they were. `category_columns` says so; if it is
// empty they are worked out, and where more than one answer fits this throws.
std::vector<Column> read_columns(const ModelText& model, int32_t feature_count,
                                 std::span<const std::string> category_columns);

// A fact for each categorical feature that has plain integers, with the codes that training kept.
// The readers of tables count any other as unknown.
void describe_codes(const ModelText& model, std::span<const Column> columns,
                    std::vector<Fact>& facts);

}  // namespace tael::lightgbm
