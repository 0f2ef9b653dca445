#include "decision/rules/lookup_table.h"

#include <algorithm>
#include <limits>

#include "base/error.h"
#include "base/hash.h"
#include "base/strings.h"
#include "decision/rules/entries.h"
#include "table/csv_sample.h"
#include "table/csv_splitter.h"
#include "table/numbers.h"

namespace tael::decision {
namespace {

constexpr double kUnbounded = std::numeric_limits<double>::infinity();

std::optional<double> parse_range_end(std::string_view text) {
  if (equal_ignoring_case(text, "inf") || equal_ignoring_case(text, "+inf")) return kUnbounded;
  if (equal_ignoring_case(text, "-inf")) return -kUnbounded;
  return entry_number(text);
}

// The one that splits the header into the most cells.
char find_table_delimiter(std::string_view text) {
  return std::ranges::max({',', ';', '\t'}, {}, [&](char delimiter) {
    const CsvSample sample(text, true, 1, delimiter);
    return sample.records.empty() ? 0 : sample.records.front().width();
  });
}

// A number as a spreadsheet shows it would silently make the whole column text.
void refuse_damaged_number(std::string_view text, bool among_numbers) {
  const bool has_digit = text.find_first_of("0123456789") != std::string_view::npos;
  const bool is_code = text.find_first_not_of("0123456789") == std::string_view::npos;
  const bool is_formatted = has_digit && !is_code && is_number(text);
  check_model(!is_formatted && !(among_numbers && (means_missing(text) || text[0] == '#')),
              "{} is not a plain number, such as 12000 or 0.15", in_quotes(text));
}

// Where semicolons part the cells, "12.000" is as likely twelve thousand as twelve.
void refuse_grouped_digits(std::string_view cell, int64_t line) {
  const std::optional<double> number = entry_number(cell);
  check_model(!number || parse_number(cell, DecimalMark::Comma).value_or(*number) == *number,
              "line {}: the point in {} could part thousands; leave it out, or use commas between "
              "the cells",
              line, in_quotes(cell));
}

std::string_view key_text(const Value& value) {
  if (value.type() == Type::String) return value.string();
  return value.boolean() ? "true" : "false";
}

template <class Index, class Key>
std::span<const int32_t> rows_under(const Index& index, const Key& key) {
  const auto found = index.find(key);
  return found == index.end() ? std::span<const int32_t>() : found->second;
}

}  // namespace

LookupTable::Key LookupTable::Key::parse(std::string_view cell) {
  check_model(!cell.empty(), "a key is empty; write * for any value");
  Key key{.kind = Kind::Text, .text = std::string(cell)};
  if (cell == "*") {
    key.kind = Kind::Any;
  } else if (const std::optional<double> number = entry_number(cell)) {
    key.kind = Kind::Number;
    key.low = key.high = *number;
  } else if (const size_t comma = cell.find(',');
             comma != std::string_view::npos && (cell[0] == '[' || cell[0] == '(')) {
    const auto low = parse_range_end(trim(cell.substr(1, comma - 1)));
    const auto high = parse_range_end(trim(cell.substr(comma + 1, cell.size() - comma - 2)));
    check_model(low && high && (cell.back() == ']' || cell.back() == ')'),
                "{} is not a range such as [540, 580) or (0, inf)", in_quotes(cell));
    key.kind = Kind::Range;
    key.low = cell[0] == '(' && std::isfinite(*low) ? std::nextafter(*low, kUnbounded) : *low;
    key.high =
        cell.back() == ')' && std::isfinite(*high) ? std::nextafter(*high, -kUnbounded) : *high;
    check_model(key.low <= key.high, "the range {} holds no number", in_quotes(cell));
  }
  return key;
}

bool LookupTable::Key::holds(const Value& value) const {
  if (kind == Kind::Any) return true;
  if (value.type() == Type::Number) return low <= value.number() && value.number() <= high;
  return text == key_text(value);
}

bool LookupTable::Key::overlaps(const Key& other) const {
  if (kind == Kind::Any || other.kind == Kind::Any) return true;
  if (kind == Kind::Text || other.kind == Kind::Text) return text == other.text;
  return low <= other.high && other.low <= high;
}

LookupTable::LookupTable(std::vector<Row> rows) {
  check_model(!rows.empty(), "the table has no rows");
  const size_t width = rows.front().cells.size();
  const bool has_numbers = std::ranges::any_of(rows, [](const Row& row) {
    return !row.cells.empty() && entry_number(trim(row.cells.back()));
  });
  for (const Row& row : rows) {
    at_place(fmt::format("line {}", row.line), [&] {
      check_model(width >= 2 && width <= kMostKeys + 1,
                  "a row has {}; expected 1 to {} keys and then the value", counted(width, "cell"),
                  kMostKeys);
      check_model(row.cells.size() == width, "this row has {}, and the first has {}",
                  counted(row.cells.size(), "cell"), width);
      Entry entry{.text = std::string(trim(row.cells.back())), .line = row.line};
      check_model(!entry.text.empty(), "the value is empty; leave the row out if there is none");
      for (const std::string& cell : std::span(row.cells).first(width - 1))
        entry.keys.push_back(Key::parse(trim(cell)));
      const std::optional<double> number = entry_number(entry.text);
      entry.number = number.value_or(0);
      if (!number) {
        refuse_damaged_number(entry.text, has_numbers);
        value_type_ = Type::String;
      }
      add(std::move(entry));
    });
  }
}

void LookupTable::add(Entry entry) {
  const auto refuse_overlap = [&](int32_t row) {
    check_model(!std::ranges::equal(entry.keys, rows_[row].keys, &Key::overlaps),
                "this row and the one on line {} can hold the same keys; narrow one of them",
                rows_[row].line);
  };
  const Key& first = entry.keys.front();
  const auto index = static_cast<int32_t>(rows_.size());
  if (first.kind == Key::Kind::Any || first.kind == Key::Kind::Range) {
    for (int32_t row = 0; row < index; ++row) refuse_overlap(row);
    wide_rows_.push_back(index);
  } else {
    std::ranges::for_each(wide_rows_, refuse_overlap);
    std::vector<int32_t>& alike =
        first.kind == Key::Kind::Number ? rows_by_number_[first.low] : rows_by_text_[first.text];
    std::ranges::for_each(alike, refuse_overlap);
    alike.push_back(index);
    if (first.kind == Key::Kind::Number) rows_by_text_[first.text].push_back(index);
  }
  rows_.push_back(std::move(entry));
}

uint64_t LookupTable::checksum() const {
  uint64_t sum = 0;
  for (const Entry& row : rows_) {
    uint64_t of_row = tael::checksum(row.text);
    for (const Key& key : row.keys) of_row = tael::checksum(key.text, of_row);
    sum += of_row;
  }
  return sum;
}

LookupTable LookupTable::from_csv(std::string_view text) {
  const std::string decoded = decode_entries(text);
  const char delimiter = find_table_delimiter(decoded);
  CsvSplitter splitter(delimiter);
  splitter.start(decoded, 1);
  size_t width = 0;
  std::vector<Row> rows;
  while (splitter.next()) {
    std::span<const std::string_view> cells = splitter.cells();
    if (are_blank(cells)) continue;
    while (cells.size() > width && trim(cells.back()).empty())
      cells = cells.first(cells.size() - 1);
    check_model(splitter.fault() == CsvSplitter::Fault::None,
                "line {}: the quotes of cell {} do not pair up", splitter.line(),
                splitter.faulty_cell() + 1);
    if (width == 0) {
      width = cells.size();
      check_model(!entry_number(trim(cells.back())),
                  "line {}: expected a header that names the keys and the value", splitter.line());
      continue;
    }
    check_model(cells.size() == width,
                "line {}: there are {} under a header of {}; a range needs quotes, as \"[0, 5)\"",
                splitter.line(), counted(cells.size(), "cell"), width);
    for (const std::string_view cell : cells) {
      if (delimiter == ';') refuse_grouped_digits(trim(cell), splitter.line());
    }
    rows.push_back({{cells.begin(), cells.end()}, splitter.line()});
  }
  return LookupTable(std::move(rows));
}

std::optional<std::string> LookupTable::objection(size_t key, Type type) const {
  if (type == Type::Timestamp || type == Type::Duration)
    return "a key is a number, a string or a bool";
  for (const Entry& row : rows_) {
    const Key& cell = row.keys[key];
    const bool fits = type == Type::Number   ? cell.kind != Key::Kind::Text
                      : type == Type::String ? cell.kind != Key::Kind::Range
                                             : cell.text == "true" || cell.text == "false";
    if (!fits && cell.kind != Key::Kind::Any)
      return fmt::format("its row on line {} has {}", row.line, in_quotes(cell.text));
  }
  return {};
}

Value LookupTable::find(std::span<const Value> keys) const {
  const std::span<const int32_t> alike = keys[0].type() == Type::Number
                                             ? rows_under(rows_by_number_, keys[0].number())
                                             : rows_under(rows_by_text_, key_text(keys[0]));
  for (const std::span<const int32_t> candidates : {alike, std::span(wide_rows_)}) {
    for (const int32_t index : candidates) {
      const Entry& row = rows_[index];
      if (!std::ranges::equal(row.keys, keys, &Key::holds)) continue;
      return value_type_ == Type::Number ? Value::of_number(row.number)
                                         : Value::of_string(row.text);
    }
  }
  return {};
}

}  // namespace tael::decision
