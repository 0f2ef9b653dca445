#include "decision/features/lookup.h"

#include <algorithm>

#include "base/error.h"
#include "base/utf8.h"
#include "decision/features/event_type.h"
#include "decision/features/window.h"
#include "table/table.h"

namespace tael::decision {

KeyedColumn::KeyedColumn(const std::string& path, const Names& names,
                         std::span<const Expression> key, Type type) {
  std::vector<InputField> columns;
  for (size_t i = 0; i < key.size(); ++i) columns.push_back({names.keys[i], key[i].type()});
  columns.push_back({.name = names.value, .type = type, .optional = true});
  if (!names.time.empty()) columns.push_back({names.time, Type::Timestamp});
  std::vector<const InputField*> fields;
  for (const InputField& column : columns) fields.push_back(&column);
  const RowSchema schema = schema_of(fields);
  const std::unique_ptr<Table> table = open_table(path, schema, {.empty_rows = EmptyRows::Skip});

  const std::unique_ptr<RecordParser> parser = table->make_parser();
  std::vector<Value> values(columns.size());
  for (Block block; table->read(block);) {
    parser->start(block);
    for (Record record; parser->next(record);) {
      if (record.is_empty_row) continue;
      check_model(record.problem.empty(), "line {}: {}", record.line, record.problem);
      for (size_t i = 0; i < columns.size(); ++i) {
        const std::string_view cell = trim(record.cells[table->columns().sources[i]]);
        const std::optional<Value> value = value_from_text(cell, columns[i].type, block.style);
        check_model(value && (columns[i].optional || value->is_present()),
                    "line {}: {} must be {}, not {}", record.line, in_quotes(columns[i].name),
                    describe_type(columns[i].type), in_quotes(cell));
        values[i] = *value;
      }
      check_model(add_row(values, key.size()), "line {}: an earlier row has the same key{}",
                  record.line, names.time.empty() ? "" : " and time");
    }
  }
}

bool KeyedColumn::add_row(std::span<const Value> values, size_t key_parts) {
  std::string key;
  for (const Value& part : values.first(key_parts)) append_key_part(part, key);
  Found row;
  append_value(values[key_parts], row.text);
  if (values.size() > key_parts + 1) row.updated = values.back().micros();
  std::vector<Found>& rows = rows_[key];
  const auto place = std::ranges::lower_bound(rows, row.updated, {}, &Found::updated);
  if (place != rows.end() && place->updated == row.updated) return false;
  rows.insert(place, std::move(row));
  return true;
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
  frame.origins[slot] = {};  // It may have been postponed.
  if (age && !is_fresh(*age, limit))
    go_without(Flaw::Stale, frame);
  else if (!value || valid_utf8_length(found.text) != found.text.size())
    go_without(Flaw::Invalid, frame);
  else
    frame.values[slot] = frame.keep(*value);
  frame.origins[slot].age = age;
}

void Lookup::settle(const Fetched& fetched, int64_t now, std::optional<int64_t> limit,
                    Frame& frame) const {
  if (fetched.flaw == Flaw::None)
    take(fetched.found, fetched.age(now), limit, frame);
  else
    go_without(fetched.flaw, frame);
}

void Lookup::postpone(Frame& frame) const {
  frame.origins[slot] = {Flaw::Skipped};
  frame.values[slot] = Value::unavailable();
}

void Lookup::go_without(Flaw flaw, Frame& frame) const {
  frame.origins[slot] = {flaw};
  if (otherwise)
    frame.values[slot] = *value_from_text(otherwise->text, type);
  else
    frame.values[slot] =
        flaw == Flaw::Absent || flaw == Flaw::Unasked ? Value() : Value::unavailable();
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
