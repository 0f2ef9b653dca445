#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "decision/rules/value.h"

namespace tael::decision {

// The right side of `x in lists.NAME`. Its entries are text, and if all are numbers it can be
// asked for a number too.
class NamedList {
 public:
  // What to make of a line that may hold more than its entry, such as "Smith, John".
  enum class Doubt : uint8_t { Refuse, TakeWholeLine };

  explicit NamedList(std::vector<std::string> entries);

  // A file with an entry on each line, perhaps in quotes, perhaps with a comment after it. Throws
  // InvalidModel, giving the line, for one that is in doubt.
  static NamedList from_lines(std::string_view bytes, Doubt doubt = Doubt::Refuse);
  // One column of a CSV file with a header.
  static NamedList from_column(std::string_view bytes, const std::string& column);

  // As its edits know it: without "lists.".
  const std::string& name() const { return name_; }
  void set_name(std::string_view name) { name_ = name; }

  // Whether an expression looks for numbers in it. The checker notes that, as the folder loads.
  bool is_asked_for_numbers() const { return is_asked_for_numbers_; }
  void note_asked_for_numbers() const { is_asked_for_numbers_ = true; }

  size_t size() const { return texts_.size(); }
  bool empty() const { return texts_.empty(); }
  const std::string& first() const { return texts_.front(); }

  // Why a value of this type cannot be looked for in it, or nothing if it can.
  std::optional<std::string> objection(Type type) const;

  bool contains(std::string_view text) const;
  bool contains(double number) const;

  // Of its entries, in any order.
  uint64_t checksum() const { return checksum_; }

 private:
  std::vector<std::string> texts_;  // In their plain form. Both ascend.
  std::vector<double> numbers_;
  uint64_t checksum_ = 0;
  std::string name_;
  mutable bool is_asked_for_numbers_ = false;
};

}  // namespace tael::decision
