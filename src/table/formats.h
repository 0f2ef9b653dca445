#pragma once

#include <memory>
#include <string_view>

#include "table/byte_stream.h"
#include "table/table.h"
#include "table/text_blocks.h"

// The formats behind open_table.

namespace tael {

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

}  // namespace tael
