#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/file.h"
#include "table/column_builder.h"

namespace tael {

// Whether a table that is written there has types: Parquet, or a sink that has been lent.
bool takes_types(const std::string& path);

// Writes a table as Parquet if its name ends in .parquet or .pq, and otherwise as CSV. A file
// appears whole or not at all. "-" is standard output.
class TableWriter {
 public:
  // Rows on their way out. Each thread fills its own, and the writer takes them in order.
  class Part {
   public:
    // Counting each neighbour of a wide one, the batch has the writer's columns. A text may stand
    // for any type as ColumnBuilder::append_text allows.
    void add(const ColumnBatch& batch);
    // One row of a table that has only text.
    void add_texts(std::span<const std::string> cells);

    // For a caller that spells its own cells: it adds lines to `csv` if there are no `columns`.
    std::string csv;
    std::vector<ColumnBuilder> columns;
  };

  TableWriter(const std::string& path, std::vector<TableColumn> columns);
  ~TableWriter();

  Part make_part() const;
  // Empties the part.
  void write(Part& part);
  void commit();

 private:
  void write_bytes(std::string_view bytes);

  std::vector<TableColumn> columns_;
  std::optional<OutputFile> file_;
  std::shared_ptr<BatchSink> sink_;  // Null for CSV.
  bool has_begun_ = false;
};

}  // namespace tael
