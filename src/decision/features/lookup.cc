#include "decision/features/lookup.h"

#include <algorithm>

#include "base/error.h"
#include "decision/features/value_text.h"
#include "decision/features/window.h"
#include "table/csv_splitter.h"

namespace tael::decision {
namespace {

size_t column_named(std::span<const std::string> header, const std::string& name) {
  const auto found = std::ranges::find(header, name);
  check_model(found != header.end(), "line 1: there is no column {}; the table has {}",
              in_quotes(name), list_in_quotes(header));
  return found - header.begin();
}

}  // namespace

KeyedColumn::KeyedColumn(std::string_view csv, const Names& names, std::span<const Expression> key,
                         Type type) {
  CsvSplitter splitter(',');
  splitter.start(csv, 1);
  check_model(splitter.next(), "the file is empty");
  std::vector<std::string> header;
  for (const std::string_view cell : splitter.cells()) header.emplace_back(trim(cell));
  std::vector<size_t> key_columns;
  for (const std::string& name : names.keys) key_columns.push_back(column_named(header, name));
  const size_t value_column = column_named(header, names.value);
  const size_t time_column = names.time.empty() ? 0 : column_named(header, names.time);

  while (splitter.next()) {
    const auto cells = splitter.cells();
    check_model(splitter.fault() == CsvSplitter::Fault::None, "line {}: a quote is out of place",
                splitter.line());
    if (are_blank(cells)) continue;
    check_model(cells.size() == header.size(), "line {}: expected {} cells, not {}",
                splitter.line(), header.size(), cells.size());
    const auto read = [&](size_t column, Type its_type, bool may_be_missing) {
      const std::optional<Value> value = value_from_text(cells[column], its_type);
      check_model(value && (may_be_missing || value->is_present()),
                  "line {}: {} must be {}, not {}", splitter.line(), in_quotes(header[column]),
                  describe_type(its_type), in_quotes(cells[column]));
      return *value;
    };
    std::string text;
    for (size_t i = 0; i < key.size(); ++i)
      append_key_part(read(key_columns[i], key[i].type(), false), text);
    read(value_column, type, true);
    Found row{std::string(cells[value_column])};
    if (!names.time.empty()) row.updated = read(time_column, Type::Timestamp, false).micros();

    std::vector<Found>& rows = rows_[text];
    const auto place = std::ranges::lower_bound(rows, row.updated, {}, &Found::updated);
    check_model(place == rows.end() || place->updated != row.updated,
                "line {}: an earlier row has the same key{}", splitter.line(),
                names.time.empty() ? "" : " and time");
    rows.insert(place, std::move(row));
  }
}

const Found* KeyedColumn::find(std::string_view key, int64_t time) const {
  const auto rows = rows_.find(key);
  if (rows == rows_.end()) return nullptr;
  const auto later =
      std::ranges::upper_bound(rows->second, std::optional(time), {}, &Found::updated);
  return later == rows->second.begin() ? nullptr : &later[-1];
}

bool Lookup::redis_key(const Frame& frame, std::string& text) const {
  text = literals[0];
  for (size_t i = 0; i < key.size(); ++i) {
    const Value part = key[i].evaluate(frame.values);
    if (!part.is_present()) return false;
    append_value(part, text);
    text += literals[i + 1];
  }
  return true;
}

void Lookup::take(const Found& found, std::optional<int64_t> age, std::optional<int64_t> limit,
                  Frame& frame) const {
  const std::optional<Value> value = value_from_text(found.text, type);
  if (age && !is_fresh(*age, limit))
    go_without(Flaw::Stale, frame);
  else if (!value)
    go_without(Flaw::Invalid, frame);
  else
    frame.values[slot] = frame.keep(*value);
  frame.origins[slot].age = age;
}

void Lookup::go_without(Flaw flaw, Frame& frame) const {
  frame.origins[slot] = {flaw};
  if (otherwise)
    frame.values[slot] = *value_from_text(otherwise->text, type);
  else
    frame.values[slot] = flaw == Flaw::Absent ? Value() : Value::unavailable();
}

void Lookup::read_column(std::optional<int64_t> limit, Frame& frame) const {
  if (column == nullptr) return go_without(Flaw::Unreachable, frame);
  thread_local std::string text;
  text.clear();
  const Found* found = append_key(key, frame, text) ? column->find(text, frame.time) : nullptr;
  if (found == nullptr) return go_without(Flaw::Absent, frame);
  take(*found, found->updated ? std::optional(frame.time - *found->updated) : std::nullopt, limit,
       frame);
}

}  // namespace tael::decision
