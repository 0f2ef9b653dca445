#include "decision/rules/lookup_table.h"

#include <algorithm>
#include <array>
#include <limits>

#include "base/error.h"
#include "base/hash.h"

namespace tael::decision {
namespace {

constexpr double kUnbounded = std::numeric_limits<double>::infinity();
// The coordinate of a text that no row lists. Only "*" reaches it.
constexpr int32_t kUnlisted = -1;

// The two ends of a cell such as "[540, 580)". Where numbers have commas of their own, a semicolon
// or a comma with a space after it parts them.
std::optional<std::array<std::string_view, 2>> split_range(std::string_view cell) {
  if (!cell.starts_with('[') && !cell.starts_with('(')) return {};
  for (const std::string_view separator : {";", ", ", ","}) {
    const size_t at = cell.find(separator);
    if (at == cell.npos) continue;
    return {{trim(cell.substr(1, at - 1)), trim(cell.substr(at + 1, cell.size() - at - 2))}};
  }
  return {};
}

std::optional<double> parse_range_end(std::string_view text, NumberStyle style) {
  if (equal_ignoring_case(text, "inf") || equal_ignoring_case(text, "+inf")) return kUnbounded;
  if (equal_ignoring_case(text, "-inf")) return -kUnbounded;
  return entry_number(text, style);
}

// A header has only words.
bool is_row(const EntryRow& first) {
  return std::ranges::any_of(first.cells, [](const std::string& cell) {
    return trim(cell) == "*" || split_range(trim(cell)) || is_number(cell);
  });
}

// Removes lines of one cell above what is plainly a header: words, over rows that are not all
// words.
void drop_titles(std::vector<EntryRow>& rows) {
  const auto header = std::ranges::find_if(rows, [](const EntryRow& row) {
    return std::ranges::count_if(row.cells,
                                 [](const std::string& cell) { return !trim(cell).empty(); }) > 1;
  });
  if (header != rows.end() && !is_row(*header) && std::any_of(header, rows.end(), is_row))
    rows.erase(rows.begin(), header);
}

std::string_view key_text(const Value& value) {
  if (value.type() == Type::String) return value.string();
  return value.boolean() ? "true" : "false";
}

// The only one of these names that is the variable's, or else the last part of it, as "points" is
// of "risk.points".
std::optional<size_t> find_name(std::span<const std::string> names, std::string_view variable) {
  for (const std::string_view name : {variable, variable.substr(variable.rfind('.') + 1)}) {
    const std::string key = name_key(name);
    if (!key.empty() && std::ranges::count(names, key, name_key) == 1)
      return std::ranges::find(names, key, name_key) - names.begin();
  }
  return {};
}

}  // namespace

LookupTable::Key LookupTable::Key::parse(std::string_view cell, NumberStyle style) {
  check_model(!cell.empty(), "a key is empty; write * for any value");
  Key key{.kind = Kind::Text, .text = std::string(cell)};
  if (cell == "*") {
    key.kind = Kind::Any;
  } else if (const auto ends = split_range(cell)) {
    const auto low = parse_range_end((*ends)[0], style);
    const auto high = parse_range_end((*ends)[1], style);
    check_model(low && high && (cell.back() == ']' || cell.back() == ')'),
                "{} is not a range such as [540, 580) or (0, inf)", in_quotes(cell));
    key.kind = Kind::Range;
    key.low = cell[0] == '(' && std::isfinite(*low) ? std::nextafter(*low, kUnbounded) : *low;
    key.high =
        cell.back() == ')' && std::isfinite(*high) ? std::nextafter(*high, -kUnbounded) : *high;
    check_model(key.low <= key.high, "the range {} holds no number", in_quotes(cell));
  } else if (const std::optional<double> number = entry_number(cell, style)) {
    key.kind = Kind::Number;
    key.low = key.high = *number;
  }
  return key;
}

// An end has an odd coordinate, and what lies between two ends has the even one between theirs.
int32_t LookupTable::Column::place_of(double number) const {
  const auto end = std::ranges::lower_bound(ends, number);
  return static_cast<int32_t>(2 * (end - ends.begin()) + (end != ends.end() && *end == number));
}

int32_t LookupTable::Column::place_of(std::string_view text) const {
  const auto found = texts.find(plain_form(text));
  return found == texts.end() ? kUnlisted : found->second;
}

LookupTable::LookupTable(std::vector<std::string> header, std::vector<Row> rows, Values values,
                         NumberStyle style)
    : header_(std::move(header)) {
  check_model(!rows.empty(), "the table has no rows");
  const size_t width = header_.empty() ? rows.front().cells.size() : header_.size();
  for (const Row& row : rows) {
    at_place(fmt::format("line {}", row.line), [&] {
      check_model(width >= 2 && width <= kMostKeys + 1,
                  "a row has {}; expected 1 to {} keys and then the value", counted(width, "cell"),
                  kMostKeys);
      check_model(row.cells.size() == width,
                  "this row has {}, and the first has {}; a range needs quotes, as \"[0, 5)\"",
                  counted(row.cells.size(), "cell"), width);
      Entry& entry =
          rows_.emplace_back(Entry{.text = std::string(trim(row.cells.back())), .line = row.line});
      check_model(!entry.text.empty(), "the value is empty; leave the row out if there is none");
      for (const std::string& cell : std::span(row.cells).first(width - 1))
        entry.keys.push_back(Key::parse(trim(cell), style));
    });
  }
  read_values(values, style);
  index_rows();
}

void LookupTable::read_values(Values values, NumberStyle style) {
  const Entry* with_number = nullptr;
  const Entry* with_text = nullptr;
  for (Entry& row : rows_) {
    const std::optional<double> number = entry_number(row.text, style);
    row.number = number.value_or(0);
    if (!number) value_type_ = Type::String;
    // Digits alone, as "007", are a code, and make codes of the others without any doubt.
    const bool is_code = row.text.find_first_not_of("0123456789") == std::string::npos;
    const Entry*& first = number ? with_number : with_text;
    if (first == nullptr && (number || !is_code)) first = &row;
  }
  if (values == Values::Strings) value_type_ = Type::String;
  if (values != Values::Infer || with_number == nullptr || with_text == nullptr) return;
  fail(ErrorCode::InvalidModel,
       "line {}: {} is not a plain number, such as 12000 or 0.15, as the value on line {} is. If "
       "the values are all text, declare the table with 'type: string'{}",
       with_text->line, in_quotes(with_text->text), with_number->line,
       is_number(with_text->text)
           ? "; to read it as a number, give the table 'percent' or 'currency'"
           : "");
}

void LookupTable::index_rows() {
  const size_t axes = rows_.front().keys.size();
  columns_.resize(axes);
  std::vector<BoxIndex::Interval> boxes(rows_.size() * axes);
  for (size_t axis = 0; axis < axes; ++axis) {
    Column& column = columns_[axis];
    for (const Entry& row : rows_) {
      const Key& key = row.keys[axis];
      if (key.kind >= Key::Kind::Number) column.ends.insert(column.ends.end(), {key.low, key.high});
    }
    std::ranges::sort(column.ends);
    column.ends.erase(std::unique(column.ends.begin(), column.ends.end()), column.ends.end());

    auto last = static_cast<int32_t>(2 * column.ends.size());
    for (size_t i = 0; i < rows_.size(); ++i) {
      const Key& key = rows_[i].keys[axis];
      BoxIndex::Interval& side = boxes[i * axes + axis];
      side = {column.place_of(key.low), column.place_of(key.high)};
      if (key.kind != Key::Kind::Text && key.kind != Key::Kind::Number) continue;
      const auto [named, is_new] = column.texts.emplace(plain_form(key.text), side.low);
      if (key.kind == Key::Kind::Number) continue;
      if (is_new) named->second = ++last;
      if (const std::optional<bool> truth = parse_truth(key.text)) column.truths[*truth] = key.text;
      side = {named->second, named->second};
    }
    for (size_t i = 0; i < rows_.size(); ++i) {
      if (rows_[i].keys[axis].kind == Key::Kind::Any) boxes[i * axes + axis] = {kUnlisted, last};
    }
  }
  index_ = BoxIndex(std::move(boxes), axes);
  for (int32_t row = 0; row < std::ssize(rows_); ++row) {
    const std::optional<int32_t> other = index_.find(index_.box(row), row);
    if (!other) continue;
    fail(ErrorCode::InvalidModel,
         "line {}: this row and the one on line {} can hold the same keys; narrow one of them",
         rows_[*other].line, rows_[row].line);
  }
}

void LookupTable::add_keys(size_t column, std::set<double>& numbers,
                           std::set<std::string>& texts) const {
  for (const Entry& row : rows_) {
    const Key& key = row.keys[column];
    if (key.kind == Key::Kind::Text || key.kind == Key::Kind::Number) texts.insert(key.text);
    if (key.kind < Key::Kind::Number) continue;
    // An end that its range leaves out was moved inwards by one step, and is wanted as it was
    // written.
    if (std::isfinite(key.low))
      numbers.insert(key.text.starts_with('(') ? std::nextafter(key.low, -kUnbounded) : key.low);
    if (std::isfinite(key.high))
      numbers.insert(key.text.ends_with(')') ? std::nextafter(key.high, kUnbounded) : key.high);
  }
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

LookupTable LookupTable::from_csv(std::string_view bytes, Values values, NumberStyle style) {
  EntryFile file(bytes);
  drop_titles(file.rows);
  std::vector<std::string> header;
  if (!file.rows.empty() && !is_row(file.rows.front())) {
    for (const std::string& name : file.rows.front().cells) header.emplace_back(trim(name));
    file.rows.erase(file.rows.begin());
  }
  std::vector<EntryRow> numbers;
  for (const Row& row : file.rows) {
    // A range has two numbers in one column.
    std::array<Row, 2> ends = {row, row};
    if (values == Values::Strings) ends[0].cells.back() = ends[1].cells.back() = "";
    for (size_t column = 0; column < row.cells.size(); ++column) {
      if (const auto range = split_range(trim(row.cells[column]))) {
        ends[0].cells[column] = (*range)[0];
        ends[1].cells[column] = (*range)[1];
      }
    }
    std::ranges::move(ends, std::back_inserter(numbers));
  }
  style.mark = file.decimal_mark(numbers);
  return {std::move(header), std::move(file.rows), values, style};
}

LookupTable::Binding LookupTable::bind(std::span<const KeyName> keys) const {
  constexpr size_t kUnbound = kMostKeys;
  Binding binding{.columns = std::vector(keys.size(), kUnbound)};
  const auto key_names = std::span(header_).first(header_.empty() ? 0 : keys.size());
  std::vector<std::optional<size_t>> named;
  for (const KeyName& key : keys) named.push_back(find_name(key_names, key.name));

  bool moves_a_key = false;
  bool moves_a_formula = false;
  for (size_t i = 0; i < keys.size(); ++i) {
    if (!named[i] && keys[i].is_bare && !header_.empty() &&
        name_key(keys[i].name) == name_key(header_.back())) {
      binding.problem =
          fmt::format("the key {} has the name of its last column, which must be the value",
                      in_quotes(keys[i].name));
    }
    if (!named[i] || std::ranges::count(named, named[i]) > 1) continue;
    binding.columns[i] = *named[i];
    binding.has_names = true;
    moves_a_key |= *named[i] != i;
    moves_a_formula |= *named[i] != i && !keys[i].is_bare;
  }
  const auto unnamed = std::ranges::count(binding.columns, kUnbound);
  if ((moves_a_key && unnamed > 1) || (moves_a_formula && unnamed > 0)) {
    binding.problem = fmt::format(
        "its columns ({}) name only some of these keys, and in another order; give each column "
        "the name of its key",
        join(key_names));
  }
  for (size_t column = 0; column < keys.size(); ++column) {
    if (std::ranges::count(binding.columns, column) == 0)
      *std::ranges::find(binding.columns, kUnbound) = column;
  }
  return binding;
}

std::optional<std::string> LookupTable::objection(size_t column, Type type) const {
  if (type == Type::Timestamp || type == Type::Duration)
    return "a key is a number, a string or a bool";
  for (const Entry& row : rows_) {
    const Key& cell = row.keys[column];
    const bool fits = type == Type::Number ? cell.kind != Key::Kind::Text
                      : type == Type::String
                          ? cell.kind != Key::Kind::Range && !has_lost_digits(cell.text)
                          : std::ranges::count(columns_[column].truths, cell.text) > 0;
    if (!fits && cell.kind != Key::Kind::Any)
      return fmt::format("its row on line {} has {}{}", row.line, in_quotes(cell.text),
                         type == Type::Bool ? "; write true or false, in one way throughout" : "");
  }
  return {};
}

Value LookupTable::find(std::span<const Value> keys, bool header_may_be_row) const {
  std::array<BoxIndex::Interval, kMostKeys> point;
  for (size_t i = 0; i < keys.size(); ++i) {
    const Column& column = columns_[i];
    point[i].low = point[i].high =
        keys[i].type() == Type::Number ? column.place_of(keys[i].number())
        : keys[i].type() == Type::Bool ? column.place_of(column.truths[keys[i].boolean()])
                                       : column.place_of(keys[i].string());
  }
  // "1.1" and "1.10" have one coordinate, but as strings they are two codes.
  const auto spells = [](const Key& key, const Value& value) {
    return key.kind != Key::Kind::Number || value.type() == Type::Number ||
           plain_form(key.text) == plain_form(key_text(value));
  };
  const std::optional<int32_t> found = index_.find(std::span(point).first(keys.size()));
  if (found && std::ranges::equal(rows_[*found].keys, keys, spells)) {
    const Entry& row = rows_[*found];
    return value_type_ == Type::Number ? Value::of_number(row.number) : Value::of_string(row.text);
  }
  const auto is_named = [](const std::string& name, const Value& value) -> bool {
    if (value.type() == Type::Bool) return parse_truth(name) == value.boolean();
    return value.type() != Type::Number && name == trim(key_text(value));
  };
  if (!header_may_be_row || header_.empty() || value_type_ != Type::String ||
      !std::ranges::equal(std::span(header_).first(keys.size()), keys, is_named))
    return {};
  return Value::of_string(header_.back());
}

}  // namespace tael::decision
