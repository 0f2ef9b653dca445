#include "decision/features/value_text.h"

#include <charconv>
#include <cmath>

#include "base/strings.h"

namespace tael::decision {
namespace {

constexpr double kLastSecond = 253402300799;  // Of the year 9999.
constexpr size_t kDateLength = 10;

std::optional<int64_t> from_unix_seconds(double seconds) {
  if (!(seconds >= 0 && seconds <= kLastSecond)) return std::nullopt;
  return std::llround(seconds * 1e6);
}

template <class T, class Make>
std::optional<Value> value_of(const std::optional<T>& parsed, Make make) {
  return parsed ? std::optional(make(*parsed)) : std::nullopt;
}

}  // namespace

std::optional<int64_t> parse_time(std::string_view text) {
  if (const std::optional<int64_t> exact = parse_timestamp(text)) return exact;
  if (text.size() < kDateLength || (text[4] != '-' && text[4] != '/')) {
    // A smaller number is more likely a date such as 20260301, or a spreadsheet's count of days.
    const std::optional<double> seconds = parse_number(text, DecimalMark::PointOnly);
    return seconds >= 1e8 ? from_unix_seconds(*seconds) : std::nullopt;
  }
  std::string whole(text);
  if (whole[7] == whole[4]) whole[4] = whole[7] = '-';
  if (whole.size() == kDateLength) whole += "T00:00";
  if (whole[kDateLength] == ' ') whole[kDateLength] = 'T';
  const size_t clock_end =
      std::min(whole.find_first_not_of("0123456789:.", kDateLength + 1), whole.size());
  std::string zone(trim(std::string_view(whole).substr(clock_end)));
  whole.resize(clock_end);
  if (clock_end == kDateLength + 6) whole += ":00";
  if (zone.empty() || zone == "UTC") zone = "Z";
  if (zone.size() == 3) zone += "00";  // As PostgreSQL writes it.
  if (zone.size() == 5) zone.insert(3, ":");
  return parse_timestamp(whole + zone);
}

std::optional<Value> value_from_text(std::string_view text, Type type, DecimalMark mark) {
  if (type == Type::String) return text.empty() ? Value() : Value::of_string(text);
  text = trim(text);
  if (means_missing(text)) return Value();
  switch (type) {
    case Type::Number: return value_of(parse_number(text, mark), Value::of_number);
    case Type::Timestamp: return value_of(parse_time(text), Value::of_timestamp);
    case Type::Duration: return value_of(parse_duration(text), Value::of_duration);
    default: break;
  }
  const std::optional<double> truth = parse_number(text, mark);
  if (truth != 0.0 && truth != 1.0) return std::nullopt;
  return Value::of_bool(truth == 1.0);
}

std::optional<Value> value_from_json(const JsonValue& json, Type type) {
  switch (json.kind()) {
    case JsonValue::Kind::Null: return Value();
    case JsonValue::Kind::Bool:
      if (type == Type::Bool) return Value::of_bool(json.text() == "true");
      break;
    case JsonValue::Kind::Number:
      if (type == Type::Number) return Value::of_number(*json.to_number<double>());
      if (type == Type::Timestamp)
        return value_of(from_unix_seconds(*json.to_number<double>()), Value::of_timestamp);
      break;
    case JsonValue::Kind::String:
      if (type == Type::String) return Value::of_string(json.text());
      if (type == Type::Timestamp) return value_of(parse_time(json.text()), Value::of_timestamp);
      if (type == Type::Duration) return value_of(parse_duration(json.text()), Value::of_duration);
      if (type == Type::Number && (json.text() == "Infinity" || json.text() == "-Infinity"))
        return Value::of_number(json.text()[0] == '-' ? -INFINITY : INFINITY);
      break;
    default: break;
  }
  return std::nullopt;
}

void append_value(const Value& value, std::string& text) {
  if (!value.is_present()) return;
  char digits[32];
  const auto append_digits = [&](auto number) {
    text.append(digits, std::to_chars(digits, std::end(digits), number).ptr);
  };
  switch (value.type()) {
    case Type::Bool: text += value.boolean() ? "true" : "false"; break;
    case Type::String: text += value.string(); break;
    case Type::Timestamp: text += format_timestamp(value.micros()); break;
    case Type::Duration: {
      const bool is_whole = value.micros() % 1'000'000 == 0;
      append_digits(is_whole ? value.micros() / 1'000'000 : value.micros());
      text += is_whole ? "s" : "us";
      break;
    }
    case Type::Number: {
      const double number = value.number();
      if (std::isinf(number))
        text += number > 0 ? "Infinity" : "-Infinity";
      else if (number == 0 && std::signbit(number))
        text += "-0.0";
      else if (std::abs(number) < 0x1p53 && number == std::trunc(number))
        append_digits(static_cast<int64_t>(number));
      else
        append_digits(number);
    }
  }
}

void write_value(const Value& value, JsonWriter& json) {
  if (!value.is_present()) {
    json.raw("null");
  } else if (value.type() == Type::String) {
    json.value(value.string());
  } else {
    thread_local std::string text;
    text.clear();
    append_value(value, text);
    if (value.type() == Type::Bool || (value.type() == Type::Number && !std::isinf(value.number())))
      json.raw(text);
    else
      json.value(text);
  }
}

std::string_view describe_type(Type type) {
  switch (type) {
    case Type::Bool: return "true or false";
    case Type::Number: return "a number";
    case Type::String: return "a string";
    case Type::Timestamp: return "a time such as 2026-03-01T09:30:00Z, or Unix seconds";
    case Type::Duration: break;
  }
  return "a duration such as 15d";
}

}  // namespace tael::decision
