#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/settings.h"
#include "table/numbers.h"

namespace tael {

// What a row with no value in it is.
enum class EmptyRows : uint8_t {
  Infer,  // Skipped where it cannot be a record, and otherwise an error.
  Skip,
  Score,  // A record whose values are all missing.
};

// What a table does not say, or what is not to be inferred from it.
struct TableOptions {
  // Columns that are not the model's, each by its name or by its number from 1.
  std::string id;
  std::string label;
  std::vector<std::string> ignore;
  // For a table of results. If it has no header, a spare first column is the id.
  bool id_and_label_optional = false;

  bool by_position = false;  // Although the model has names.

  std::string encoding;
  std::optional<char> delimiter;
  std::optional<DecimalMark> decimal;
  std::optional<int64_t> header_line;  // 0 for none.
  EmptyRows empty_rows = EmptyRows::Infer;
  std::string sheet;  // Of a workbook.

  Percent percent = Percent::Unknown;
  Currencies currencies = 0;  // With none, it is that of the first amount.
  bool yes_no = false;

  int threads = 1;  // Of the job, some of which may decode the columns of a Parquet file.

  // Messages name the flag that settles a doubt: flag("decimal") is "--decimal".
  std::string flag_prefix = "--";
  std::string flag(std::string_view name) const {
    return setting_name(flag_prefix + std::string(name));
  }
};

}  // namespace tael
