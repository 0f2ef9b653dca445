#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace tael {

struct SampleRecord {
  int64_t line = 0;
  size_t end = 0;  // Where the next record starts.
  std::vector<std::string> cells;

  int32_t width() const { return static_cast<int32_t>(cells.size()); }
};

// The first records of a CSV text that are not blank, as one delimiter would split them.
struct CsvSample {
  // Unless `is_all`, the text's last record may be cut, and is left out.
  CsvSample(std::string_view text, bool is_all, int64_t first_line, char separator);

  char delimiter;
  std::vector<SampleRecord> records;
  int32_t usual_width = 0;
};

}  // namespace tael
