#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace tael::scorecard {

// One thing that a bin holds.
struct LabelPart {
  enum class Kind {
    Range,   // From `low` up to but not including `high`.
    Quoted,  // Text, from a Python list.
    Listed,  // An unquoted item of a Python list.
    Bare,    // A value, or a word such as "missing".
  };
  Kind kind = Kind::Bare;
  std::string text;
  double low = 0;
  double high = 0;
  bool is_closed_above = false;  // It is written (a, b], so its ends are just above a and b.
};

// Reads a bin as optbinning writes it ("[1.5, 3)", "['a' 'b']") or as scorecardpy does
// ("[1.5,3.0)%,%missing", "a%,%b"), or as pandas.cut does ("(1.5, 3.0]").
std::vector<LabelPart> parse_label(std::string_view label);

}  // namespace tael::scorecard
