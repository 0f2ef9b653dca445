#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_set>
#include <vector>

#include "ir/graph.h"

// Some models name no categories for a column, and yet hold them: as the keys of an encoder, or as
// the hashes that CatBoost keeps. They are read from the graph here, so that a reader of tables can
// tell a value that training saw from one that it did not.

namespace tael {

// The texts that CatBoost was trained on in one column, known only by their hashes.
struct HashedCategories {
  std::unordered_set<int32_t> hashes;
  // A one-hot column keeps only the values that some tree tests, so others may be known too.
  bool is_complete = false;
  // Those of every column together, if the file lists them.
  std::shared_ptr<const std::unordered_set<int32_t>> all_hashes;

  // The text as training spelled it: itself, or "1" for "True" or "1.0", which then lies in
  // `respelled`. Empty if training did not see it.
  std::optional<std::string_view> find(std::string_view text, std::string& respelled) const;
};

// The numbers that an encoder has a category for.
struct EncodedNumbers {
  std::unordered_set<double> numbers;
  bool has_nan = false;
  bool has_any_code = false;  // Every whole number from 0 up.

  bool contains(double number) const;
};

// At most one of these is set.
struct LearnedValues {
  std::optional<Column> names;
  std::optional<HashedCategories> hashes;
  std::optional<EncodedNumbers> numbers;
};

// For each element of one row of the inputs, taken in order. Empty if the graph has no encoder. The
// inputs must be rows of a fixed width.
std::vector<LearnedValues> find_learned_values(const Graph& graph);

}  // namespace tael
