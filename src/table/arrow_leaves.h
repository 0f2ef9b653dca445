#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "table/arrow_values.h"
#include "table/row_schema.h"

// Arrow's columns nest, and a model's fields do not. So, as in JSON, a struct's members become the
// columns card.country and card.age, and a list's elements history.0 and history.1. These are the
// table's leaves.

namespace tael {

struct ArrowLeaf {
  // From a struct to its member of this name, or from a list of this length to an element.
  struct Step {
    std::string member;
    int64_t element = 0;
    int64_t length = 0;  // 0 for a struct.
  };

  std::string name;
  int32_t column = 0;  // Of the source.
  std::vector<Step> steps;
};

// A list is spread only as far as the schema has fields for its elements. One that is not spread,
// or a struct that the schema takes whole, is a single cell of JSON.
std::vector<ArrowLeaf> find_leaves(std::span<const ArrowType> columns, const RowSchema& schema);

// One leaf of one batch.
class LeafValues {
 public:
  static constexpr int64_t kNull = -1;

  // The leaf and the column must outlive this. Throws InvalidArgument if the column does not have
  // such a leaf, or has it in a type that cannot be read.
  LeafValues(const ArrowLeaf& leaf, const ArrowValues& column);

  const ArrowValues& values() const { return *values_; }
  // Whether each row's value lies at the row's own index.
  bool is_direct() const { return parents_.empty(); }
  // Where a row's value lies in values(), or kNull if it or what holds it is null. For a list of
  // another length it also says what is wrong.
  int64_t index_of(int64_t row, std::string& problem) const;

 private:
  const ArrowLeaf* leaf_;
  std::vector<const ArrowValues*> parents_;  // One for each step.
  const ArrowValues* values_;
};

}  // namespace tael
