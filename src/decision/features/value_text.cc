#include "decision/features/value_text.h"

#include <bit>
#include <charconv>
#include <chrono>
#include <cmath>
#include <cstring>
#include <utility>

#include <dragonbox/dragonbox.h>

#include "base/error.h"
#include "base/strings.h"
#include "decision/features/frame.h"
#include "decision/rules/calendar.h"
#include "table/time_text.h"

namespace tael::decision {
namespace {

constexpr size_t kDateLength = 10;

// A smaller number is more likely a date such as 20260301 or a spreadsheet's count of days, and a
// larger one milliseconds or a time such as 202603010930.
std::optional<int64_t> from_unix_seconds(double seconds) {
  if (!(seconds >= 1e8 && seconds < 1e11)) return std::nullopt;
  return std::llround(seconds * 1e6);
}

// "2026-03-01T09:30:00.25Z", perhaps with a space for the T, and without the fraction or the Z.
// Nearly all times are so, and the library takes ten times as long to read them.
std::optional<int64_t> parse_usual_time(std::string_view text) {
  constexpr size_t kLength = 19;
  if (text.ends_with('Z')) text.remove_suffix(1);
  if (text.size() < kLength || text[4] != '-' || text[7] != '-' ||
      (text[10] != 'T' && text[10] != ' ') || text[13] != ':' || text[16] != ':')
    return std::nullopt;
  bool are_digits = true;
  const auto number_at = [&](size_t first, size_t end) __attribute__((always_inline)) {
    unsigned number = 0;
#pragma GCC unroll 6
    for (size_t i = first; i < end; ++i) {
      const unsigned digit = i < text.size() ? text[i] - '0' : 0;
      are_digits &= digit < 10;
      number = 10 * number + digit;
    }
    return number;
  };
  using namespace std::chrono;
  const year_month_day date{year(static_cast<int>(number_at(0, 4))), month(number_at(5, 7)),
                            day(number_at(8, 10))};
  const hours hour(number_at(11, 13));
  const minutes minute(number_at(14, 16));
  const seconds second(number_at(17, 19));
  microseconds fraction(0);
  if (text.size() > kLength) {
    if (text[kLength] != '.' || text.size() == kLength + 1 || text.size() > kLength + 7) return {};
    fraction = microseconds(number_at(kLength + 1, kLength + 7));
  }
  if (!are_digits || !date.ok() || date.year() < year(1) || hour > 23h || minute > 59min ||
      second > 59s)
    return std::nullopt;
  return (sys_days(date) + hour + minute + second + fraction).time_since_epoch().count();
}

constexpr uint64_t kZeros = 0x3030'3030'3030'3030;  // As text.

// The digits of the two numbers under 10,000 in a word's halves, one to a byte and the first in the
// lowest. Each product and shift divides all of the parts at once, by 100 or by 10.
inline uint64_t digits_of_halves(uint64_t fours) {
  const uint64_t hundreds = fours * 10'486 >> 20 & 0x7f'0000'007f;
  const uint64_t twos = hundreds | (fours - 100 * hundreds) << 16;
  const uint64_t tens = twos * 103 >> 10 & 0x000f'000f'000f'000f;
  return tens | (twos - 10 * tens) << 8;
}

inline uint64_t eight_digits(uint64_t number) {
  return digits_of_halves(number / 10'000 | number % 10'000 << 32);
}

// std::to_chars gives the same text as these two, but branches on the count of digits, which in a
// column of counts or means cannot be predicted.

// A whole number under 10,000.
char* write_small(int64_t whole, char* text) {
  const int length = 1 + int{whole >= 10} + int{whole >= 100} + int{whole >= 1000};
  const uint64_t characters = (digits_of_halves(whole) | kZeros) >> (32 - 8 * length);
  std::memcpy(text, &characters, sizeof characters);
  return text + length;
}

// The part after the point, of a number from 0.001 on that is not whole.
char* write_decimals(double size, uint64_t whole, char* text) {
  namespace policy = jkj::dragonbox::policy;
  static constexpr auto kTens = [] {
    std::array<uint64_t, 20> powers{1};
    for (size_t i = 1; i < powers.size(); ++i) powers[i] = 10 * powers[i - 1];
    return powers;
  }();
  const auto [significand, exponent] =
      jkj::dragonbox::to_decimal(size, policy::sign::ignore, policy::trailing_zero::ignore);
  int places = -exponent;
  uint64_t decimals = significand - whole * kTens[places];
  if (places > 16) {  // Up to three come before the last sixteen.
    const int more = std::exchange(places, 16) - 16;
    const uint64_t first = (eight_digits(decimals / kTens[16]) | kZeros) >> (64 - 8 * more);
    std::memcpy(text, &first, sizeof first);
    text += more;
    decimals %= kTens[16];
  }
  decimals *= kTens[16 - places];
  const uint64_t middle = eight_digits(decimals / kTens[8]);
  const uint64_t last = eight_digits(decimals % kTens[8]);
  for (int at = 0; const uint64_t digits : {middle | kZeros, last | kZeros})
    std::memcpy(text + 8 * at++, &digits, sizeof digits);
  if (decimals == 0) {  // As in 0.5, when that has seventeen places.
    while (text[-1] == '0') --text;
    return text;
  }
  return text + 16 - (std::countl_zero(last) + (last == 0 ? std::countl_zero(middle) : 0)) / 8;
}

template <class T, class Make>
std::optional<Value> value_of(const std::optional<T>& parsed, Make make) {
  return parsed ? std::optional(make(*parsed)) : std::nullopt;
}

}  // namespace

std::optional<int64_t> parse_time(std::string_view text) {
  if (const std::optional<int64_t> usual = parse_usual_time(text)) return usual;
  if (text.size() < kDateLength || (text[4] != '-' && text[4] != '/')) {
    return from_unix_seconds(parse_number(text, DecimalMark::PointOnly).value_or(0));
  }
  if (const std::optional<int64_t> exact = parse_timestamp(text)) return exact;
  static const std::string kFormats[] = {"%Y-%m-%dT%H:%M:%E*S %Ez", "%Y-%m-%dT%H:%M:%E*S",
                                         "%Y-%m-%d", "%Y-%m-%dT%H:%M %Ez", "%Y-%m-%dT%H:%M"};
  std::string plain(text);
  if (plain[7] == plain[4]) plain[4] = plain[7] = '-';
  if (plain.ends_with("UTC")) plain.resize(plain.size() - 3);
  for (const std::string& format : kFormats) {
    if (const std::optional<int64_t> micros = parse_time_as(format, plain)) return micros;
  }
  return std::nullopt;
}

int64_t parse_moment(std::string_view setting, const std::string& text) {
  const std::optional<int64_t> ago = parse_duration(text);
  if (ago >= 0) return wall_time() - *ago;
  // A bare number could be a year, days or Unix seconds.
  const std::optional<int64_t> time = is_number(text) ? std::nullopt : parse_time(text);
  if (time) return *time;
  fail(ErrorCode::InvalidArgument,
       "{} takes a time such as 2026-03-01T09:30:00Z, a date, or a length such as 30d, not '{}'",
       setting, text);
}

std::optional<Value> value_from_text(std::string_view text, Type type, NumberStyle style) {
  if (type == Type::String) return text.empty() ? Value() : Value::of_string(text);
  text = trim(text);
  if (means_missing(text)) return Value();
  switch (type) {
    case Type::Number: return value_of(parse_number(text, style), Value::of_number);
    case Type::Timestamp: return value_of(parse_time(text), Value::of_timestamp);
    case Type::Duration: return value_of(parse_duration(text), Value::of_duration);
    case Type::List:
    case Type::Object: return std::nullopt;
    default: break;
  }
  style.yes_no = true;
  const std::optional<double> truth = parse_number(text, style);
  if (truth != 0.0 && truth != 1.0) return std::nullopt;
  return Value::of_bool(truth == 1.0);
}

std::optional<Value> value_from_given(const GivenValue& given, Type type) {
  switch (given.kind) {
    case JsonValue::Kind::Null: return Value();
    case JsonValue::Kind::Bool:
      if (type == Type::Bool) return Value::of_bool(given.text == "true");
      break;
    case JsonValue::Kind::Number:
      // A data frame has NaN for a missing value of any type.
      if (type == Type::Number || std::isnan(given.number)) return Value::of_number(given.number);
      if (type == Type::Timestamp)
        return value_of(from_unix_seconds(given.number), Value::of_timestamp);
      break;
    case JsonValue::Kind::String:
      if (type == Type::String) return Value::of_string(given.text);
      if (type == Type::Timestamp) return value_of(parse_time(given.text), Value::of_timestamp);
      if (type == Type::Duration) return value_of(parse_duration(given.text), Value::of_duration);
      if (type == Type::Number && (given.text == "Infinity" || given.text == "-Infinity"))
        return Value::of_number(given.text[0] == '-' ? -INFINITY : INFINITY);
      break;
    default: break;
  }
  return std::nullopt;
}

char* write_number(double number, char* text) {
  char* const limit = text + kRoomForNumber;
  const double size = std::abs(number);
  if (size >= 1e-3 && size < 0x1p53) {
    if (number < 0) *text++ = '-';
    const auto whole = static_cast<int64_t>(size);
    text = whole < 10'000 ? write_small(whole, text) : std::to_chars(text, limit, whole).ptr;
    *text = '.';
    return static_cast<double>(whole) == size ? text : write_decimals(size, whole, text + 1);
  }
  if (!std::isinf(number) && number != 0) return std::to_chars(text, limit, number).ptr;
  const std::string_view word = number == 0  ? (std::signbit(number) ? "-0.0" : "0")
                                : number > 0 ? "Infinity"
                                             : "-Infinity";
  return text + word.copy(text, word.size());
}

void append_value(const Value& value, std::string& text) {
  if (!value.is_present()) return;
  switch (value.type()) {
    case Type::Bool: text += value.boolean() ? "true" : "false"; break;
    case Type::String: text += value.string(); break;
    case Type::Timestamp: text += format_timestamp(value.micros()); break;
    case Type::List:
    case Type::Object: {
      JsonWriter json(text);
      write_value(value, json);
      break;
    }
    case Type::Duration: append_duration(value.micros(), text); break;
    case Type::Number: {
      char digits[kRoomForNumber];
      text.append(digits, write_number(value.number(), digits) - digits);
    }
  }
}

void write_value(const Value& value, JsonWriter& json) {
  if (!value.is_present()) {
    json.raw("null");
  } else if (value.type() == Type::String) {
    json.value(value.string());
  } else if (value.type() == Type::List) {
    json.begin_array();
    for (const Value& item : value.parts()) write_value(item, json);
    json.end_array();
  } else if (value.type() == Type::Object) {
    json.begin_object();
    for (size_t i = 0; i < value.parts().size(); i += 2)
      write_value(value.parts()[i + 1], json.key(value.parts()[i].string()));
    json.end_object();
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
    case Type::Timestamp:
      return "a time such as 2026-03-01T09:30:00Z, or Unix seconds from 1973 on";
    case Type::List: return "a list";
    case Type::Object: return "an object";
    case Type::Duration: break;
  }
  return "a duration such as 15d";
}

}  // namespace tael::decision
