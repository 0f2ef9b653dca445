#include "import/scorecard/points_table.h"

#include <algorithm>
#include <cmath>
#include <map>

#include "base/error.h"
#include "base/strings.h"
#include "import/document/scalars.h"
#include "table/csv_splitter.h"
#include "table/encoding.h"
#include "table/numbers.h"

namespace tael::scorecard {
namespace {

struct Header {
  char delimiter;
  int64_t line;
  size_t width;
  size_t variable;
  size_t bin;
  size_t points;
  size_t count;  // The width, if there is no such column.
};

std::optional<Header> find_header(std::string_view text) {
  constexpr size_t kSearchedBytes = 4096;  // A title may come first.
  for (const char delimiter : {',', ';', '\t', '|'}) {
    CsvSplitter records(delimiter);
    records.start(text.substr(0, kSearchedBytes), 1);
    while (records.next()) {
      const auto cells = records.cells();
      const auto column = [&](std::string_view name) -> size_t {
        const auto is_named = [&](std::string_view cell) {
          return equal_ignoring_case(trim(cell), name);
        };
        return std::ranges::find_if(cells, is_named) - cells.begin();
      };
      const Header header{delimiter,     records.line(),   cells.size(),   column("variable"),
                          column("bin"), column("points"), column("count")};
      if (std::max({header.variable, header.bin, header.points}) < header.width) return header;
    }
  }
  return std::nullopt;
}

std::string as_utf8(std::string_view bytes) {
  const std::string_view encoding = guess_encoding(bytes, true, {});
  std::string text;
  check_model(!encoding.empty() && Transcoder(encoding).append(bytes, text) == bytes.size(),
              "the text's encoding is unclear: save the file as UTF-8");
  return text;
}

// Spreadsheets that part cells with semicolons write decimal commas.
std::optional<double> number_in(std::string_view cell, char delimiter) {
  std::optional<double> number = parse_number(trim(cell), DecimalMark::PointOnly);
  if (!number && delimiter == ';') number = parse_number(trim(cell), DecimalMark::Comma);
  return number && std::isfinite(*number) ? number : std::nullopt;
}

Bin read_bin(CsvSplitter& record, const Header& header) {
  const auto cells = record.cells();
  check_model(record.fault() == CsvSplitter::Fault::None, "line {}: a quote is out of place",
              record.line());
  check_model(cells.size() == header.width, "line {}: expected {} cells, but found {}",
              record.line(), header.width, cells.size());
  const std::optional<double> points = number_in(cells[header.points], header.delimiter);
  check_model(points.has_value(), "line {}: expected points, such as 12.5, but found {}",
              record.line(), excerpt(cells[header.points]));
  return {record.line(), std::string(trim(cells[header.bin])), *points,
          header.count < header.width ? number_in(cells[header.count], header.delimiter)
                                      : std::nullopt};
}

}  // namespace

bool has_points_header(std::string_view text) { return find_header(text).has_value(); }

PointsTable read_points_table(std::string_view bytes) {
  const std::string text = as_utf8(bytes);
  const std::optional<Header> header = find_header(text);
  check_model(header.has_value(), "expected the columns Variable, Bin and Points");

  PointsTable table;
  bool has_base_points = false;
  std::map<std::string, size_t> places;
  CsvSplitter records(header->delimiter);
  records.start(text, 1);
  while (records.next()) {
    if (records.line() <= header->line || are_blank(records.cells())) continue;
    Bin bin = read_bin(records, *header);
    const std::string name(trim(records.cells()[header->variable]));
    check_model(!name.empty(), "line {}: the variable has no name", bin.line);
    if (equal_ignoring_case(name, "basepoints")) {
      check_model(!has_base_points, "line {}: the base points are given twice", bin.line);
      has_base_points = true;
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
