#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "ir/graph.h"
#include "table/categories.h"
#include "table/learned_values.h"

namespace tael {

// One value of a row, and the element of an input that it becomes.
struct Field {
  // The model's name for the column. Where it has none, its input's name, followed by "_0", "_1"
  // and so on if the input is wide.
  std::string name;
  // A table must have this name. If not, a table that lacks it gives the field by position.
  bool needs_name = false;

  int32_t input = 0;
  int64_t element = 0;  // Within one row of the input.
  DType dtype = DType::F32;
  std::shared_ptr<const Categories> categories;  // Null for a column without any.
  // What the graph itself shows of the values that training saw, where it names no categories.
  std::shared_ptr<const HashedCategories> hashed;
  std::shared_ptr<const EncodedNumbers> encoded;

  bool takes_number() const {
    return categories ? categories->are_numbers() : dtype != DType::String;
  }
};

// A model's inputs seen as a row of named fields. Immutable, and safe to share among threads.
class RowSchema {
 public:
  // How one input holds its rows.
  struct Slot {
    DType dtype = DType::F32;
    Shape row_shape;      // Of a call with one row.
    bool stacks = false;  // Its first axis counts rows.
  };

  // Throws Unsupported for inputs that are not rows of a fixed width.
  explicit RowSchema(const Graph& graph);
  // For a table that feeds no model: one input, with a text for each of these columns.
  static RowSchema of_texts(std::span<const std::string> names);

  // In the order of the model's columns.
  const std::vector<Field>& fields() const { return fields_; }
  // In the order of the graph's inputs.
  const std::vector<Slot>& slots() const { return slots_; }
  int64_t row_bytes() const;

  // The field of this name. Failing that, the only one that differs by spaces for underscores, and
  // then the only one with its name_key.
  std::optional<int32_t> find(std::string_view name) const;

 private:
  void add_learned_values(const Graph& graph);
  void add_input(const Graph& graph, int32_t input, std::vector<int32_t>& positions);
  void order_by(const std::vector<int32_t>& positions);

  std::vector<Field> fields_;
  std::vector<Slot> slots_;
  TextMap<int32_t> by_name_;
  TextMap<std::optional<int32_t>> by_underscored_;
  TextMap<std::optional<int32_t>> by_key_;
};

// With an underscore for each space, as LightGBM stores a name.
std::string underscored(std::string_view name);

}  // namespace tael
