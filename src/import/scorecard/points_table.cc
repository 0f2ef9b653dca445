#include "import/scorecard/points_table.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <map>

#include "base/error.h"
#include "base/strings.h"
#include "import/document/scalars.h"
#include "table/small_table.h"

namespace tael::scorecard {
namespace {

// What the columns of the variable, the bin and the points are called.
using ColumnNames = std::array<std::string, 3>;
const ColumnNames kUsualColumns = {"variable", "bin", "points"};
const ColumnNames kToadColumns = {"name", "value", "score"};

bool has_header(std::string_view text, const ColumnNames& names, size_t most_columns) {
  constexpr size_t kSearchedBytes = 4096;  // A title may come first.
  return std::ranges::any_of(
      split_on(text.substr(0, kSearchedBytes), "\r\n"), [&](std::string_view line) {
        const std::vector<std::string_view> cells = split_on(line, ",;\t|\"");
        return cells.size() <= most_columns &&
               std::ranges::all_of(names, [&](const std::string& name) {
                 return std::ranges::any_of(cells, [&](std::string_view cell) {
                   return equal_ignoring_case(trim(cell), name);
                 });
               });
      });
}

// The columns of the file that are read.
class BinReader {
 public:
  BinReader(const SmallTable& file, const ColumnNames& names)
      : count_(file.find("count")), event_rate_(file.find("event rate")) {
    for (const std::string& name : names)
      check_model(file.find(name).has_value(), "expected the columns Variable, Bin and Points");
    variable_ = *file.find(names[0]);
    bin_ = *file.find(names[1]);
    points_ = *file.find(names[2]);
    if (!event_rate_) event_rate_ = file.find("badprob");  // As scorecardpy calls it.
    events_ = file.find("event");
    std::vector<int32_t> numbers{points_};
    for (const std::optional<int32_t> column : {count_, events_, event_rate_}) {
      if (column) numbers.push_back(*column);
    }
    mark_ = file.decimal_mark(numbers);
  }

  const std::string& variable(const SmallTable::Row& row) const { return row.cells[variable_]; }

  Bin read(const SmallTable::Row& row) const {
    const std::optional<double> points = number(row, points_);
    check_model(points.has_value(), "line {}: expected points, such as {}, but found {}", row.line,
                mark_ == DecimalMark::Comma ? "12,5" : "12.5", excerpt(row.cells[points_]));
    Bin bin{row.line, row.cells[bin_], *points, number(row, count_), number(row, event_rate_)};
    const std::optional<double> events = number(row, events_);
    if (!bin.event_rate && events && bin.count > 0) bin.event_rate = *events / *bin.count;
    return bin;
  }

 private:
  std::optional<double> number(const SmallTable::Row& row, std::optional<int32_t> column) const {
    if (!column) return std::nullopt;
    std::string_view cell = row.cells[*column];
    const bool is_percent = column == event_rate_ && cell.ends_with('%');
    if (is_percent) cell.remove_suffix(1);
    const std::optional<double> found = parse_number(cell, mark_);
    if (!found || !std::isfinite(*found)) return std::nullopt;
    return is_percent ? *found / 100 : *found;
  }

  int32_t variable_ = 0;
  int32_t bin_ = 0;
  int32_t points_ = 0;
  std::optional<int32_t> count_;
  std::optional<int32_t> events_;
  std::optional<int32_t> event_rate_;
  DecimalMark mark_ = DecimalMark::Point;
};

}  // namespace

// toad's names are common ones, so its table may have only an index beside them.
bool has_points_header(std::string_view text) {
  return has_header(text, kUsualColumns, SIZE_MAX) || has_header(text, kToadColumns, 4);
}

PointsTable read_points_table(std::string_view bytes) {
  PointsTable table{.is_from_toad = !has_header(bytes, kUsualColumns, SIZE_MAX)};
  const ColumnNames& names = table.is_from_toad ? kToadColumns : kUsualColumns;
  const SmallTable file = read_small_table(bytes, names);
  const BinReader reader(file, names);
  std::map<std::string, size_t> places;
  for (const SmallTable::Row& row : file.rows) {
    Bin bin = reader.read(row);
    const std::string& name = reader.variable(row);
    check_model(!name.empty(), "line {}: the variable has no name", bin.line);
    if (name_key(name) == "basepoints" || (name_key(name) == "intercept" && bin.label.empty())) {
      check_model(!table.base_points, "line {}: the base points are given twice", bin.line);
      table.base_points = bin.points;
    } else {
      const auto [place, is_new] = places.try_emplace(name, table.variables.size());
      if (is_new) table.variables.push_back({name});
      table.variables[place->second].bins.push_back(std::move(bin));
    }
  }
  check_model(!table.variables.empty(), "the scorecard has no variables");
  return table;
}

}  // namespace tael::scorecard
