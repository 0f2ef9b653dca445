#pragma once

#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "backends/cpu/forest/codes.h"
#include "ir/forest.h"

namespace tael::cpu::forest {

// The codes for Members nodes. Each distinct set on a feature is one bit of a column, and is on for
// a row that goes right. A table holds those columns for every category, so encoding is a look-up
// and a copy.
class Categories {
 public:
  // Takes columns from `first_column`, and sets the test of each Members node. Returns nothing if
  // the tables would be unreasonably large.
  static std::optional<Categories> make(const Forest& forest, uint32_t first_column,
                                        std::span<Test> tests);

  bool empty() const { return tables_.empty(); }
  // One past the last column that encoding writes.
  uint32_t end_column() const { return end_column_; }
  int64_t bytes() const;

  template <class X>
  void encode_row(const X* x, Code* codes) const;
  template <class X>
  void encode_block(const X* x, int rows, Code* codes) const;

 private:
  struct Table {
    int32_t feature = 0;
    uint32_t first_column = 0;
    uint32_t width = 0;
    // Those in any set, ascending, and their lines.
    std::vector<std::pair<double, uint32_t>> categories;
    std::vector<Code> lines;                // Each of `width` codes.
    std::vector<uint32_t> line_of_integer;  // find_line() of 0, 1, 2 and so on.
  };

  bool add_table(const Forest& forest, std::span<const int32_t> nodes, std::span<Test> tests);
  uint32_t find_line(const Table& table, double value) const;
  const Code* codes_of(const Table& table, double value) const;

  std::vector<Table> tables_;
  uint32_t end_column_ = 0;
  int32_t feature_count_ = 0;
  double zero_band_ = 0;
  CategoryRule rule_ = CategoryRule::Exact;
  int64_t line_bytes_ = 0;
};

}  // namespace tael::cpu::forest
