#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "decision/rules/value.h"
#include "json/document.h"
#include "json/writer.h"
#include "table/numbers.h"

// Values as JSON and as the cells of a table. What is written reads back with the same bits.

namespace tael::decision {

// RFC 3339, also with a space for the T, without a zone (UTC) or as a date alone; or Unix seconds
// from 100,000,000 up.
std::optional<int64_t> parse_time(std::string_view text);

// Each gives nothing for what is not of the type. A string is a view of the argument.
std::optional<Value> value_from_json(const JsonValue& json, Type type);
std::optional<Value> value_from_text(std::string_view text, Type type,
                                     DecimalMark mark = DecimalMark::PointOnly);

// A value that is not present is null. Strict JSON has no infinities, so those are strings.
void write_value(const Value& value, JsonWriter& json);
// A value that is not present adds nothing.
void append_value(const Value& value, std::string& text);

// "a number", "a time such as 2026-03-01T09:30:00Z".
std::string_view describe_type(Type type);

}  // namespace tael::decision
