#pragma once

#include <memory>
#include <string_view>

#include "table/arrow_data.h"
#include "table/byte_stream.h"
#include "table/table.h"
#include "table/text_blocks.h"

// The formats behind open_table.

namespace tael {

// One of these is set.
struct TableFile {
  std::unique_ptr<BatchSource> batches;
  std::unique_ptr<ByteStream> bytes;
};

// A workbook gives the bytes of its sheet as CSV, and changes the options to say so. The schema
// helps to find that sheet.
TableFile open_table_file(const std::string& path, const RowSchema& schema, TableOptions& options);

// Refuses, with a remedy, what is neither CSV nor JSON.
std::unique_ptr<TextBlocks> open_text(std::unique_ptr<ByteStream> bytes, const RowSchema& schema,
                                      const TableOptions& options);

std::unique_ptr<Table> open_csv_table(std::unique_ptr<TextBlocks> text, const RowSchema& schema,
                                      const TableOptions& options);

bool is_json(std::string_view head);
std::unique_ptr<Table> open_json_table(std::unique_ptr<TextBlocks> text, const RowSchema& schema,
                                       const TableOptions& options);

std::unique_ptr<Table> open_npy_table(std::unique_ptr<ByteStream> bytes, const RowSchema& schema,
                                      const TableOptions& options);

// The files below a folder as one table, with a column for each level that is named KEY=VALUE.
std::unique_ptr<BatchSource> open_parquet_folder(const std::string& path);
// The paths of those files, in the order that they are read.
std::vector<std::string> list_parquet_folder(const std::string& path);

// The header that open_arrow_table would give.
Header find_arrow_header(const BatchSource& source, const RowSchema& schema);
std::unique_ptr<Table> open_arrow_table(std::unique_ptr<BatchSource> source,
                                        const RowSchema& schema, const TableOptions& options);

// Makes column batches from the records of a table of text.
std::unique_ptr<BatchParser> make_record_gatherer(const Table& table);

}  // namespace tael
