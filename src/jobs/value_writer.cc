#include "jobs/value_writer.h"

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

}  // namespace

ValueWriter::ValueWriter(const std::string& path, const TableColumn& id,
                         std::span<const ValueColumn> columns)
    : writer_(path, table_columns(id, columns)), part_(writer_.make_part()) {}

void ValueWriter::add_row(std::string_view id, std::span<const decision::Value> values,
                          TableWriter::Part& part) {
  if (part.columns.empty()) {
    append_csv_cell(id, part.csv);
    for (const decision::Value& value : values) {
      part.csv += ',';
      if (value.is_present() && value.type() == decision::Type::String)
        append_csv_cell(value.string(), part.csv);
      else
        append_value(value, part.csv);
    }
    part.csv += '\n';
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
