#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "decision/rules/value.h"

namespace tael::decision {

// A table of limits or prices, read as `tables.NAME[key][key]`. Keys that no row holds give a
// missing value.
class LookupTable {
 public:
  static constexpr size_t kMostKeys = 8;

  struct Row {
    // The keys, and then the value. A key is a range such as "[540, 580)" or "(0, inf)", "*" for
    // anything, or one number or text. The values are numbers if all of them are, and else text.
    std::vector<std::string> cells;
    int64_t line = 0;  // For messages.
  };

  // Throws InvalidModel, giving the lines, for rows that are malformed or overlap.
  explicit LookupTable(std::vector<Row> rows);

  // CSV with a header, whose names are ignored.
  static LookupTable from_csv(std::string_view text);

  size_t key_count() const { return rows_.front().keys.size(); }
  Type value_type() const { return value_type_; }

  // Why this key cannot have this type, or nothing if it can.
  std::optional<std::string> objection(size_t key, Type type) const;

  // The keys are present, and of types without objection. A string points into the table.
  Value find(std::span<const Value> keys) const;

  // Of its rows, in any order.
  uint64_t checksum() const;

 private:
  struct Key {
    enum class Kind : uint8_t { Any, Text, Number, Range };

    Kind kind = Kind::Any;
    std::string text;
    double low = 0;  // Both ends belong to it.
    double high = 0;

    static Key parse(std::string_view cell);
    bool holds(const Value& value) const;
    bool overlaps(const Key& other) const;
  };

  struct Entry {
    std::vector<Key> keys;
    std::string text;
    double number = 0;
    int64_t line = 0;
  };

  void add(Entry entry);

  std::vector<Entry> rows_;
  // Indexes into rows_ by their first key, so that a table of postcodes is not searched through.
  std::map<std::string, std::vector<int32_t>, std::less<>> rows_by_text_;
  std::map<double, std::vector<int32_t>> rows_by_number_;
  std::vector<int32_t> wide_rows_;  // Those that start with a range or "*".
  Type value_type_ = Type::Number;
};

}  // namespace tael::decision
