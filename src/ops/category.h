#pragma once

#include "ops/op.h"

// Operators that turn categories into numbers, as CatBoost does.

namespace tael {

// HashCategory(x String): the low 32 bits of city_hash_v1 of each element, read as signed, in I64.
extern const OpDef kHashCategory;
ValueId add_hash_category(Graph& graph, ValueId x);
int32_t category_hash(std::string_view text);

// Statistics by combination of categories: a table that some columns of a row are looked up in.
struct CombinationTable {
  // The key starts at 0, and each of these columns in turn makes it m * (key + m * column), modulo
  // 2^64, where m is 0x4906ba494954cb65.
  std::vector<int64_t> columns;
  std::vector<int64_t> keys;  // Ascending.

  // `width` values for each key, and then for a key that is absent.
  int64_t width = 0;
  std::vector<float> values;
};

// CombinationLookup(x I64 [rows, columns], keys I64, values F32): the values that each row finds in
// each table, side by side, as F32 [rows, total width]. The keys and the values of all the tables
// are constants, joined end to end, and so are their "columns". "tables" has three numbers for
// each: how many columns, how many keys, and its width.
extern const OpDef kCombinationLookup;
ValueId add_combination_lookup(Graph& graph, ValueId x, std::span<const CombinationTable> tables);

// For each table of such a node that has a single column: that column, and the hashes in its keys.
std::vector<std::pair<int64_t, std::vector<int32_t>>> single_column_hashes(const Graph& graph,
                                                                           const Node& node);

}  // namespace tael
