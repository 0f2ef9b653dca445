#include "jobs/value_writer.h"

#include <cstring>

#include "decision/features/value_text.h"
#include "table/csv_writer.h"

namespace tael {
namespace {

constexpr int64_t kRowsInPart = 16'384;

std::vector<TableColumn> table_columns(const TableColumn& id,
                                       std::span<const ValueColumn> columns) {
  using enum decision::Type;
  std::vector<TableColumn> all{id};
  for (const auto& [name, type] : columns) {
    if (type == Timestamp || type == Duration) {
      all.push_back(
          {name, DType::I64,
           type == Timestamp ? TableColumn::Meaning::Timestamp : TableColumn::Meaning::Elapsed});
    } else {
      all.push_back({name, type == Bool     ? DType::Bool
                           : type == Number ? DType::F64
                                            : DType::String});
    }
  }
  return all;
}

void append_typed(const decision::Value& value, ColumnBuilder& column) {
  using enum decision::Type;
  if (!value.is_present())
    column.append_null();
  else if (value.type() == Number)
    column.append_number(value.number());
  else if (value.type() == Bool)
    column.append_number(value.boolean());
  else if (value.type() == String)
    column.append_text(value.string().empty() ? "" : value.string());
  else
    column.append_number(value.micros());
}

bool is_number(const decision::Value& value) {
  return value.is_present() && value.type() == decision::Type::Number;
}

// Takes some of the numbers with which the values begin, and returns how many. Each is first spelt
// in a place of its own, so that the processor need not wait for one's length to begin the next.
size_t append_csv_numbers(std::span<const decision::Value> values, std::string& csv) {
  constexpr size_t kMost = 16;
  char spelt[kMost][decision::kRoomForNumber];
  size_t lengths[kMost];
  size_t count = 0;
  for (; count < std::min(kMost, values.size()) && is_number(values[count]); ++count)
    lengths[count] = decision::write_number(values[count].number(), spelt[count]) - spelt[count];
  char cells[sizeof spelt + kMost];
  char* end = cells;
  for (size_t i = 0; i < count; ++i) {
    *end++ = ',';
    std::memcpy(end, spelt[i], sizeof spelt[i]);
    end += lengths[i];
  }
  csv.append(cells, end - cells);
  return count;
}

void append_csv_row(std::string_view id, std::span<const decision::Value> values,
                    std::string& csv) {
  append_csv_cell(id, csv);
  for (size_t i = 0; i < values.size();) {
    if (is_number(values[i])) {
      i += append_csv_numbers(values.subspan(i), csv);
      continue;
    }
    const decision::Value& value = values[i++];
    csv += ',';
    if (value.is_present() && value.type() == decision::Type::String)
      append_csv_cell(value.string(), csv);
    else
      append_value(value, csv);
  }
  csv += '\n';
}

}  // namespace

ValueWriter::ValueWriter(const std::string& path, const TableColumn& id,
                         std::span<const ValueColumn> columns)
    : writer_(path, table_columns(id, columns)), part_(writer_.make_part()) {}

void ValueWriter::add_row(std::string_view id, std::span<const decision::Value> values,
                          TableWriter::Part& part) {
  if (part.columns.empty()) {
    append_csv_row(id, values, part.csv);
  } else {
    part.columns[0].append_text(id);
    for (size_t i = 0; i < values.size(); ++i) append_typed(values[i], part.columns[i + 1]);
  }
}

void ValueWriter::add_row(std::string_view id, std::span<const decision::Value> values) {
  add_row(id, values, part_);
  if (++rows_in_part_ % kRowsInPart == 0) writer_.write(part_);
}

void ValueWriter::commit() {
  writer_.write(part_);
  writer_.commit();
}

}  // namespace tael
