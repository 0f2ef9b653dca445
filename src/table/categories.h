#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "base/strings.h"
#include "ir/schema.h"
#include "table/numbers.h"

namespace tael {

// The other ways in which pandas and spreadsheets write the same value: "1" and "True" for "1.0".
// For a missing value, they are what astype(str) makes of one.
std::vector<std::string> other_spellings(std::string_view text);

// Finds a cell among the names that a column was trained on.
class Categories {
 public:
  static constexpr int32_t kMissing = -1;
  static constexpr int32_t kUnknown = -2;

  explicit Categories(const Column& column);

  // The index of the name, kMissing or kUnknown. A category called "NA" is that category. Case
  // counts, as it does in the training libraries, but for true and false.
  int32_t find(std::string_view text, NumberStyle style) const;

  // The category that an encoder of text learned for missing values, such as "nan", or kUnknown.
  int32_t find_missing() const;

  const std::vector<std::string>& names() const { return names_; }
  bool are_numbers() const { return are_numbers_; }
  UnknownCategory rule() const { return rule_; }

  // "it knows 'a' and 'b'", or the name that the text nearly is.
  std::string advice_on(std::string_view text) const;

 private:
  std::vector<std::string> names_;
  bool are_numbers_;
  UnknownCategory rule_;

  // All but the first hold kUnknown where several names collide.
  TextMap<int32_t> by_name_;
  std::unordered_map<double, int32_t> by_number_;
  TextMap<int32_t> by_tidy_name_;
  TextMap<int32_t> by_key_;
};

}  // namespace tael
