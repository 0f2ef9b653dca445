#include <charconv>
#include <cmath>
#include <limits>

#include <fast_float/fast_float.h>

#include "base/error.h"
#include "json/document.h"

namespace tael {
namespace {

constexpr std::string_view kKindNames[] = {"null",     "true or false", "a number",
                                           "a string", "an array",      "an object"};

}  // namespace

std::string_view JsonValue::kind_name() const { return kKindNames[kind_]; }

const JsonValue& JsonValue::expect(Kind wanted, std::string_view what) const {
  if (!is(wanted)) {
    fail(ErrorCode::InvalidArgument, "{} must be {}, not {}", what,
         kKindNames[static_cast<int>(wanted)], kind_name());
  }
  return *this;
}

int64_t JsonValue::as_integer(std::string_view what) const {
  const std::optional<int64_t> number = expect(Kind::Number, what).to_number<int64_t>();
  if (!number) fail(ErrorCode::InvalidArgument, "{} must be a 64-bit integer", what);
  return *number;
}

template <class T>
std::optional<T> JsonValue::to_number() const {
  if (!is(Kind::Number)) return std::nullopt;
  T number{};
  if constexpr (std::is_floating_point_v<T>) {
    // By way of a double, as Triton and NumPy do, so that the same digits give the same float.
    double wide = 0;
    fast_float::from_chars(text_, text_ + size_, wide);
    number = static_cast<T>(wide);
  } else {
    const auto parsed = std::from_chars(text_, text_ + size_, number);
    if (parsed.ec == std::errc() && parsed.ptr == text_ + size_) return number;
    const double wide = *to_number<double>();
    constexpr double kExact = 0x1p53;
    if (!(wide == std::trunc(wide) && std::abs(wide) < kExact &&
          wide >= static_cast<double>(std::numeric_limits<T>::min()) &&
          wide <= static_cast<double>(std::numeric_limits<T>::max())))
      return std::nullopt;
    number = static_cast<T>(wide);
  }
  return number;
}

template std::optional<uint8_t> JsonValue::to_number() const;
template std::optional<int8_t> JsonValue::to_number() const;
template std::optional<uint16_t> JsonValue::to_number() const;
template std::optional<int16_t> JsonValue::to_number() const;
template std::optional<uint32_t> JsonValue::to_number() const;
template std::optional<int32_t> JsonValue::to_number() const;
template std::optional<uint64_t> JsonValue::to_number() const;
template std::optional<int64_t> JsonValue::to_number() const;
template std::optional<float> JsonValue::to_number() const;
template std::optional<double> JsonValue::to_number() const;

const JsonValue* JsonValue::find(std::string_view key) const {
  for (const JsonValue& member : *this) {
    if (member.key() == key) return member.is(Kind::Null) ? nullptr : &member;
  }
  return nullptr;
}

const JsonValue& JsonValue::require(std::string_view key, std::string_view owner) const {
  const JsonValue* member = as_object(owner).find(key);
  if (member == nullptr) fail(ErrorCode::InvalidArgument, "{} lacks '{}'", owner, key);
  return *member;
}

}  // namespace tael
