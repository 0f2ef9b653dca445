#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "base/function_ref.h"
#include "base/strings.h"
#include "table/options.h"

namespace tael::decision {

// A row of a table that says something of a request. Its views last for the visit.
struct KeyedRow {
  std::string_view id;
  std::span<const std::string_view> texts;
  std::span<const double> numbers;  // NaN is missing.
};

// Reads the columns of these names, and the ids that the options name. Errors, also those of
// `visit`, name the line but not the file.
void read_keyed_table(const std::string& path, const TableOptions& options,
                      std::span<const std::string> texts, std::span<const std::string> numbers,
                      FunctionRef<void(const KeyedRow& row, std::string_view place)> visit);

// A data frame with a gap among its ids saves 1006 as 1006.0. This gives the first for both.
std::string_view plain_id(std::string_view id);

// People type one label or group as "Female", "female" and "female.". All get the same key.
std::string spelling_key(std::string_view text);

// Whether a label says that a case went bad, or nothing if it is missing. `bad` is the label of a
// bad case, or empty if the labels are 0 and 1.
std::optional<bool> read_label(std::string_view label, std::string_view bad);

// What a file says became of requests: for each id, whether it went bad.
class Labels {
 public:
  // Reads a table whose options name its id and label columns. A row with no label is passed over.
  Labels(const std::string& path, TableOptions options, std::string_view bad);

  int64_t size() const { return std::ssize(is_bad_); }
  std::optional<bool> is_bad(std::string_view id) const;

 private:
  TextMap<bool> is_bad_;
};

}  // namespace tael::decision
