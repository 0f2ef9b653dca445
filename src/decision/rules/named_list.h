#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace tael::decision {

// The right side of `x in lists.NAME`. Its entries are text, and if all are numbers it can be
// asked for a number too.
class NamedList {
 public:
  explicit NamedList(std::vector<std::string> entries);

  // A file with an entry on each line. Skips blank lines and those that begin with '#'.
  static NamedList from_lines(std::string_view text);

  // An entry that is no number, or null if there is none.
  const std::string* first_non_number() const;

  bool contains(std::string_view text) const;
  bool contains(double number) const;

  // Of its entries, in any order.
  uint64_t checksum() const;

 private:
  std::vector<std::string> texts_;  // Both ascend.
  std::vector<double> numbers_;
};

}  // namespace tael::decision
