#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/strings.h"
#include "decision/rules/box_index.h"
#include "decision/rules/entries.h"
#include "decision/rules/value.h"

namespace tael::decision {

// A table of limits or prices, read as `tables.NAME[key][key]`. Keys that no row holds give a
// missing value.
class LookupTable {
 public:
  static constexpr size_t kMostKeys = 8;

  // Its cells are the keys, and then the value. A key is a range such as "[540, 580)" or
  // "(0, inf)", "*" for anything, or one number or text.
  using Row = EntryRow;

  // What to make of values of which only some are numbers.
  enum class Values : uint8_t {
    Infer,         // They are refused, since a damaged number is the likelier cause.
    Strings,       // All values are text, whatever they look like.
    StringsIfAny,  // All are text if one is.
  };

  // The variable that an expression for a key reads. Empty unless it reads exactly one.
  struct KeyName {
    std::string name;
    bool is_bare = false;  // The key is that variable, and not a formula of it.
  };
  struct Binding {
    std::vector<size_t> columns;  // For each key.
    bool has_names = false;       // The header names at least one of them.
    std::string problem;
  };

  // A table with no header. Throws InvalidModel, giving the lines, for rows that are malformed or
  // overlap.
  explicit LookupTable(std::vector<Row> rows, Values values = Values::Infer)
      : LookupTable({}, std::move(rows), values, DecimalMark::PointOnly) {}

  // The file itself shows its decimal mark.
  static LookupTable from_csv(std::string_view bytes, Values values = Values::Infer,
                              NumberStyle style = {});

  size_t key_count() const { return columns_.size(); }
  Type value_type() const { return value_type_; }

  // Gives each key the column that has its name, and the others the rest, in order.
  Binding bind(std::span<const KeyName> keys) const;

  // Why this column's key cannot have this type, or nothing if it can.
  std::optional<std::string> objection(size_t column, Type type) const;

  // The keys are in the order of the columns, present, and of types without objection. A string
  // points into the table. A first line of words that names no key may as well be a row as a
  // header, so with `header_may_be_row` it answers for the keys that spell it.
  Value find(std::span<const Value> keys, bool header_may_be_row = false) const;

  // Adds the numbers, the finite ends of ranges and the texts that this column of keys has.
  void add_keys(size_t column, std::set<double>& numbers, std::set<std::string>& texts) const;

  // Of its rows, in any order.
  uint64_t checksum() const;

 private:
  struct Key {
    enum class Kind : uint8_t { Any, Text, Number, Range };

    Kind kind = Kind::Any;
    std::string text;
    double low = 0;  // Both ends belong to it.
    double high = 0;

    static Key parse(std::string_view cell, NumberStyle style);
  };

  struct Entry {
    std::vector<Key> keys;
    std::string text;
    double number = 0;
    int64_t line = 0;
  };

  // Gives each value of one column of keys a whole coordinate, so that a key is an interval. The
  // numbers come first, in order, and then the texts.
  struct Column {
    std::vector<double> ends;  // Of its numbers and ranges, ascending.
    TextMap<int32_t> texts;    // By their plain form.
    std::array<std::string, 2> truths{"false",
                                      "true"};  // As it spells them, such as FALSE and TRUE.

    int32_t place_of(double number) const;
    int32_t place_of(std::string_view text) const;
  };

  LookupTable(std::vector<std::string> header, std::vector<Row> rows, Values values,
              NumberStyle style);
  void read_values(Values values, NumberStyle style);
  void index_rows();

  std::vector<std::string> header_;
  std::vector<Entry> rows_;
  std::vector<Column> columns_;
  BoxIndex index_;
  Type value_type_ = Type::Number;
};

}  // namespace tael::decision
