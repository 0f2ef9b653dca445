#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "decision/features/inputs.h"
#include "decision/rules/value.h"
#include "json/document.h"
#include "json/writer.h"
#include "table/numbers.h"

// Values as JSON and as the cells of a table. What is written reads back with the same bits.

namespace tael::decision {

// RFC 3339, also with a space for the T, without a zone (UTC) or as a date alone; or Unix seconds
// from 100,000,000, which is in 1973, to under 100,000,000,000.
std::optional<int64_t> parse_time(std::string_view text);
// A time, or a length of time such as "30d" to mean so long ago. Throws, naming the setting.
int64_t parse_moment(std::string_view setting, const std::string& text);

// Each gives nothing for what is not of the type. A string is a view of the argument.
std::optional<Value> value_from_given(const GivenValue& given, Type type);
inline std::optional<Value> value_from_json(const JsonValue& json, Type type) {
  return value_from_given(GivenValue::of(json), type);
}
std::optional<Value> value_from_text(std::string_view text, Type type, NumberStyle style = {});

// The shortest text that gives the number back. Returns its end, and may change all of the room.
constexpr int kRoomForNumber = 40;
char* write_number(double number, char* text);

// A value that is not present is null. Strict JSON has no infinities, so those are strings.
void write_value(const Value& value, JsonWriter& json);
// A value that is not present adds nothing. A list or an object adds its JSON.
void append_value(const Value& value, std::string& text);

// "a number", "a time such as 2026-03-01T09:30:00Z".
std::string_view describe_type(Type type);

}  // namespace tael::decision
