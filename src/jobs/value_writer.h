#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "decision/rules/value.h"
#include "table/table_writer.h"

namespace tael {

struct ValueColumn {
  std::string name;
  decision::Type type = decision::Type::String;
};

// Writes a table of a decision's values through a TableWriter, a row at a time.
class ValueWriter {
 public:
  // The first column has the ids: text, or integers of `id`'s type that come as text.
  ValueWriter(const std::string& path, const TableColumn& id, std::span<const ValueColumn> columns);

  // Takes a value for each of the other columns, which is of the column's type or is not present.
  void add_row(std::string_view id, std::span<const decision::Value> values);
  // For several threads, each with a part of its own, which write() empties.
  TableWriter::Part make_part() const { return writer_.make_part(); }
  static void add_row(std::string_view id, std::span<const decision::Value> values,
                      TableWriter::Part& part);
  void write(TableWriter::Part& part) { writer_.write(part); }
  void commit();

 private:
  TableWriter writer_;
  TableWriter::Part part_;
  int64_t rows_in_part_ = 0;
};

}  // namespace tael
