#include "table/table_writer.h"

#include <algorithm>
#include <cstdio>
#include <filesystem>
#include <set>
#include <utility>

#include "base/error.h"
#include "base/module.h"
#include "base/strings.h"
#include "table/csv_writer.h"
#include "table/lent_tables.h"
#include "table/modules.h"

namespace tael {
namespace {

// No program would open CSV that had one of these names.
void refuse_misleading_name(const std::string& path) {
  const std::string extension = std::filesystem::path(path).extension();
  for (const std::string_view other :
       {".xlsx", ".xls", ".arrow", ".feather", ".npy", ".json", ".jsonl", ".gz", ".zst", ".zip"}) {
    if (!equal_ignoring_case(extension, other)) continue;
    fail(ErrorCode::InvalidArgument,
         "cannot write {}: a table is written as CSV or Parquet, so end its name in .csv or "
         ".parquet",
         path);
  }
}

void append_csv_line(std::span<const std::string> cells, std::string& csv) {
  for (const std::string& cell : cells) {
    append_csv_cell(cell, csv);
    csv += ',';
  }
  csv.back() = '\n';
}

}  // namespace

bool takes_types(const std::string& path) {
  const std::string extension = std::filesystem::path(path).extension();
  return equal_ignoring_case(extension, ".parquet") || equal_ignoring_case(extension, ".pq") ||
         find_lent_sink(path) != nullptr;
}

void TableWriter::Part::add(const ColumnBatch& batch) {
  if (columns.empty()) return append_csv_rows(batch, csv);
  auto builder = columns.begin();
  for (const ColumnView& view : batch.columns) {
    for (int64_t column = 0; column < view.width; ++column)
      (builder++)->append(view, column, batch.rows);
  }
}

void TableWriter::Part::add_texts(std::span<const std::string> cells) {
  if (columns.empty()) return append_csv_line(cells, csv);
  for (size_t i = 0; i < cells.size(); ++i) columns[i].append_text(cells[i]);
}

TableWriter::TableWriter(const std::string& path, std::vector<TableColumn> columns)
    : columns_(std::move(columns)), sink_(find_lent_sink(path)) {
  const bool has_types = takes_types(path);
  std::set<std::string_view> names;
  for (const TableColumn& column : columns_) {
    if (has_types && !names.insert(column.name).second) {
      fail(ErrorCode::InvalidArgument, "the results would have two columns named {}; rename one",
           in_quotes(column.name));
    }
  }
  if (sink_) return;
  refuse_misleading_name(path);
  if (has_types) {
    sink_ = load_module<ArrowModule>().make_parquet_sink(
        [this](std::string_view bytes) { write_bytes(bytes); });
  }
  if (path != "-") file_.emplace(path);
}

TableWriter::~TableWriter() = default;

TableWriter::Part TableWriter::make_part() const {
  Part part;
  if (sink_) part.columns = std::vector<ColumnBuilder>(columns_.begin(), columns_.end());
  return part;
}

void TableWriter::write(Part& part) {
  const bool is_first = !std::exchange(has_begun_, true);
  if (sink_) {
    ArrowBatch batch{.rows = part.columns[0].size()};
    for (ColumnBuilder& column : part.columns) batch.columns.push_back(column.finish());
    if (is_first || batch.rows > 0) sink_->write(batch);
    return;
  }
  // The header waits for the first rows, so that a job which fails at once prints nothing.
  if (is_first) {
    std::vector<std::string> names;
    std::ranges::transform(columns_, std::back_inserter(names), &TableColumn::name);
    std::string header;
    append_csv_line(names, header);
    write_bytes(header);
  }
  write_bytes(part.csv);
  part.csv.clear();
}

void TableWriter::commit() {
  Part none = make_part();
  write(none);
  if (sink_) sink_->finish();
  if (file_) file_->commit();
}

void TableWriter::write_bytes(std::string_view bytes) {
  if (file_)
    file_->write(bytes);
  else if (std::fwrite(bytes.data(), 1, bytes.size(), stdout) != bytes.size() ||
           std::fflush(stdout) != 0)
    fail_from_errno("write", "standard output");
}

}  // namespace tael
