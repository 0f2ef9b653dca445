#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace tael {

// An index into Graph::values.
using ValueId = int32_t;

// Engine files store the numbers of the enums on this page.
enum class UnknownCategory : uint8_t { Error, Missing };

// One element of an input's row, as a table would hold it.
struct Column {
  std::string name;       // Empty where the model knows its columns only by position.
  int32_t position = -1;  // Among all the model's columns; -1 means in the order of the inputs.

  // The names that the model was trained on. A numeric tensor holds a name's index in this list.
  std::vector<std::string> categories;
  bool numeric_categories = false;  // The names are numbers, so "3.0" is "3".
  UnknownCategory unknown = UnknownCategory::Error;
};

struct Input {
  std::string name;
  ValueId value = 0;
  std::vector<Column> columns;  // Empty, or one for each element of a row.
};

enum class OutputRole : uint8_t {
  Other,
  Score,   // What `tael score` writes: for a binary classifier, the positive class's probability.
  Margin,  // The score before its link function.
};

struct Output {
  std::string name;
  ValueId value = 0;
  OutputRole role = OutputRole::Other;
  bool on_request = false;          // Left out unless asked for by name or role.
  std::vector<std::string> labels;  // The class of each column, where the model names them.
};

// What a stream carries between calls: `output` of one call is `input` of the next, which starts
// as zeros.
struct State {
  std::string input;
  std::string output;
};

}  // namespace tael
