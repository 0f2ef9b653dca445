#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "decision/features/value_text.h"
#include "page/page.h"

namespace tael::decision {

// Some decisions, and what is known to have become of them.
struct Cases {
  int64_t count = 0;
  int64_t labelled = 0;
  int64_t bad = 0;

  void add(std::optional<bool> is_bad);
  // NaN with no label.
  double bad_rate() const;

  // Members of an open object. Those about labels are left out if it has none.
  void write(int64_t total, JsonWriter& json) const;
  // The count and the share, and then perhaps the labelled and the bad rate.
  void append_cells(int64_t total, bool with_labels, std::vector<page::Cell>& row) const;
  static void append_header(bool with_labels, std::vector<std::string>& header);
};

// Cases by name, in the order that the names came.
class Tally {
 public:
  using Row = std::pair<std::string, Cases>;

  Cases& operator[](std::string_view name);
  // Null for a name that never came.
  const Cases* find(std::string_view name) const;

  const std::vector<Row>& rows() const { return rows_; }
  std::vector<Row> most_first() const;

 private:
  std::vector<Row> rows_;
};

// NaN for a total of 0.
double share_of(int64_t count, int64_t total);

// NaN is null.
void write_number(std::string_view key, double number, JsonWriter& json);

}  // namespace tael::decision
