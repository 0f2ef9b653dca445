#pragma once

#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "backends/cpu/forest/codes.h"
#include "backends/cpu/forest/packed_array.h"
#include "ir/forest.h"

namespace tael::cpu::forest {

// The codes for Members nodes. Each distinct set on a feature is one bit of a column, and is on for
// a row that goes right. A table holds those columns for every category, so encoding is a look-up
// and a copy.
struct CategoryTable {
  // Codes are copied so many at a time. What a table writes past its own columns, the next one
  // overwrites.
  static constexpr int kPiece = 16;
  // The lines that come before those of the categories.
  enum : uint32_t { kMissingLine, kOtherLine, kFirstCategoryLine };

  int32_t feature = 0;
  uint32_t first_column = 0;
  uint32_t width = 0;
  // Those in any set, ascending, and their lines.
  std::vector<std::pair<double, uint32_t>> categories;
  PackedArray<Code> lines;  // Each of `width` codes, and then a spare piece.

  // One past the last column that encoding writes.
  int64_t end_column() const { return int64_t{first_column} + width + kPiece; }
};

// Takes columns from `first_column`, and sets the test of each Members node. Returns nothing if
// the tables would be unreasonably large.
std::optional<std::vector<CategoryTable>> make_category_tables(const Forest& forest,
                                                               uint32_t first_column,
                                                               std::span<Test> tests);

// Turns rows' categories into their codes.
class Categories {
 public:
  // The forest may be an outline.
  Categories(const Forest& forest, std::span<const CategoryTable> tables);

  bool empty() const { return tables_.empty(); }
  int64_t bytes() const;

  template <class X>
  void encode_row(const X* x, Code* codes) const;
  template <class X>
  void encode_block(const X* x, int rows, Code* codes) const;

 private:
  struct Table : CategoryTable {
    std::vector<uint32_t> line_of_integer;  // find_line() of 0, 1, 2 and so on.
  };

  uint32_t find_line(const Table& table, double value) const;
  const Code* codes_of(const Table& table, double value) const;

  std::vector<Table> tables_;
  int32_t feature_count_;
  double zero_band_;
  CategoryRule rule_;
};

}  // namespace tael::cpu::forest
