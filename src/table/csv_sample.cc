#include "table/csv_sample.h"

#include <map>

#include "table/csv_splitter.h"

namespace tael {

CsvSample::CsvSample(std::string_view text, bool is_all, int64_t first_line, char separator)
    : delimiter(separator) {
  constexpr size_t kMostRecords = 200;
  CsvSplitter splitter(delimiter);
  splitter.start(text, first_line);
  std::map<int32_t, int64_t> widths;
  while (records.size() < kMostRecords && splitter.next()) {
    if (!is_all && splitter.offset() == text.size()) break;
    const std::span<const std::string_view> cells = splitter.cells();
    if (are_blank(cells)) continue;
    records.push_back({splitter.line(), splitter.offset(), {cells.begin(), cells.end()}});
    // In a tie the later width wins, since titles come first.
    const int32_t width = records.back().width();
    if (++widths[width] >= widths[usual_width]) usual_width = width;
  }
}

}  // namespace tael
