#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/function_ref.h"

namespace tael {

// What the user should know about some rows, said once for each kind and column.
class Remarks {
 public:
  enum class Kind : uint8_t { EmptyRow, AbsentKey, UnknownCategory, TotalRow, NanScore, CutText };

  // Lines must ascend. Only the first is described.
  void add(Kind kind, int32_t column, int64_t line, FunctionRef<std::string()> describe);
  void merge(const Remarks& other);

  // "line 7 and 2 more: skipped an empty row".
  std::vector<std::string> sentences(std::string_view unit) const;

 private:
  struct Tally {
    int64_t count = 0;
    int64_t first_line = 0;
    std::string text;
  };

  std::map<std::pair<Kind, int32_t>, Tally> tallies_;
};

}  // namespace tael
