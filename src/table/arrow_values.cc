#include "table/arrow_values.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <cstring>

#include "base/hex.h"
#include "base/utf8.h"
#include "json/writer.h"
#include "table/convert.h"
#include "table/plain_number.h"
#include "table/time_text.h"

namespace tael {
namespace {

constexpr int32_t kLargestScale = 76;  // The digits of a 256-bit decimal.

// Takes the number that the text starts with, and a comma after it.
int32_t take_parameter(std::string_view& text, int32_t otherwise) {
  const char* end = std::from_chars(text.begin(), text.end(), otherwise).ptr;
  text.remove_prefix(std::min<size_t>(end - text.begin() + 1, text.size()));
  return otherwise;
}

template <class T>
T load(const void* unaligned) {
  T value;
  std::memcpy(&value, unaligned, sizeof value);
  return value;
}

// Metadata is a count, and then so many keys and values, each after its length.
bool is_uuid(const char* metadata) {
  if (metadata == nullptr) return false;
  const auto count = load<int32_t>(metadata);
  for (int32_t i = 0, at = 4; i < 2 * count; ++i) {
    const std::string_view text(metadata + at + 4, load<int32_t>(metadata + at));
    if (text == "arrow.uuid") return true;
    at += 4 + static_cast<int32_t>(text.size());
  }
  return false;
}

}  // namespace

ArrowValues::ArrowValues(const ArrowSchema& type, const ArrowArray* array)
    : type_(&type), array_(array) {
  read_format(type.format);
  if (kind_ == Kind::Other) return;
  if (kind_ == Kind::Binary && width_ == 16 && is_uuid(type.metadata)) kind_ = Kind::Uuid;
  if (array != nullptr && kind_ != Kind::Null && array->null_count != 0)
    validity_ = buffer<uint8_t>(0);
  if (type.dictionary != nullptr) {
    kind_ = Kind::Dictionary;
    children_.emplace_back(*type.dictionary, array == nullptr ? nullptr : array->dictionary);
  }
  for (int64_t i = 0; i < type.n_children; ++i)
    children_.emplace_back(*type.children[i], array == nullptr ? nullptr : array->children[i]);
}

void ArrowValues::read_format(std::string_view format) {
  constexpr std::string_view kNumberLetters = "CcSsIiLlefg";
  constexpr DType kNumberTypes[] = {DType::U8,  DType::I8,  DType::U16, DType::I16,
                                    DType::U32, DType::I32, DType::U64, DType::I64,
                                    DType::F16, DType::F32, DType::F64};
  constexpr struct {
    std::string_view format;
    Kind kind;
    Layout layout = Layout::Fixed;
  } kPlainFormats[] = {
      {"n", Kind::Null},
      {"b", Kind::Bool},
      {"u", Kind::Text, Layout::Offsets32},
      {"U", Kind::Text, Layout::Offsets64},
      {"vu", Kind::Text, Layout::Views},
      {"z", Kind::Binary, Layout::Offsets32},
      {"Z", Kind::Binary, Layout::Offsets64},
      {"vz", Kind::Binary, Layout::Views},
      {"+l", Kind::List, Layout::Offsets32},
      {"+L", Kind::List, Layout::Offsets64},
      {"+m", Kind::List, Layout::Offsets32},
      {"+s", Kind::Struct},
  };
  for (const auto& plain : kPlainFormats) {
    if (format != plain.format) continue;
    kind_ = plain.kind;
    layout_ = plain.layout;
    return;
  }
  std::string_view parameters = format.substr(format.find(':') + 1);
  if (const size_t at = kNumberLetters.find(format); format.size() == 1 && at != format.npos) {
    kind_ = Kind::Number;
    dtype_ = kNumberTypes[at];
    width_ = static_cast<int64_t>(element_size(dtype_));
  } else if (format.starts_with("w:") || format.starts_with("+w:")) {
    kind_ = format[0] == 'w' ? Kind::Binary : Kind::List;
    width_ = take_parameter(parameters, 0);
  } else if (format.starts_with("d:")) {
    take_parameter(parameters, 0);
    scale_ = take_parameter(parameters, 0);
    width_ = take_parameter(parameters, 128) / 8;
    if (scale_ >= -kLargestScale && scale_ <= kLargestScale) kind_ = Kind::Decimal;
  } else if (format.size() >= 3 && format[0] == 't') {
    read_time_format(format);
  }
}

// "tdD" is a date in days, and "tsu:Asia/Tokyo" a timestamp in microseconds.
void ArrowValues::read_time_format(std::string_view format) {
  constexpr Kind kKinds[] = {Kind::Date, Kind::TimeOfDay, Kind::Timestamp, Kind::Elapsed};
  constexpr int64_t kNanos[] = {kMicrosInDay * 1000, 1'000'000'000, 1'000'000, 1000, 1};
  const size_t kind = std::string_view("dtsD").find(format[1]);
  const size_t unit = std::string_view("Dsmun").find(format[2]);
  if (kind == format.npos || unit == format.npos) return;
  kind_ = kKinds[kind];
  nanos_in_unit_ = kNanos[unit];
  has_zone_ = format.size() > 4;
  const bool is_narrow = format == "tdD" || format == "tts" || format == "ttm";
  dtype_ = is_narrow ? DType::I32 : DType::I64;
  width_ = is_narrow ? 4 : 8;
}

bool ArrowValues::has_unknown_type() const {
  return kind_ == Kind::Other || std::ranges::any_of(children_, &ArrowValues::has_unknown_type);
}

void ArrowValues::list_nulls(int64_t first, std::span<uint8_t> nulls) const {
  size_t done = 0;
  // Eight at a time: each byte gets a copy of the bits, keeps its own, and turns that into 0 or 1.
  for (; (array_->offset + first) % 8 == 0 && done + 8 <= nulls.size(); done += 8) {
    const uint64_t absent = static_cast<uint8_t>(~validity_[(array_->offset + first + done) / 8]);
    const uint64_t own = absent * 0x0101010101010101 & 0x8040201008040201;
    const uint64_t bytes = (own + 0x7F7F7F7F7F7F7F7F) >> 7 & 0x0101010101010101;
    std::memcpy(&nulls[done], &bytes, sizeof bytes);
  }
  for (; done < nulls.size(); ++done) nulls[done] = is_null(first + static_cast<int64_t>(done));
}

int64_t ArrowValues::integer(int64_t index) const {
  return visit_number(dtype_,
                      [&]<class T>(T) { return static_cast<int64_t>(load<T>(element(index))); });
}

int64_t ArrowValues::micros(int64_t index) const {
  const int64_t count = integer(index);
  if (nanos_in_unit_ == 1) return floor_div(count, 1000);
  int64_t product = 0;
  if (!__builtin_mul_overflow(count, nanos_in_unit_ / 1000, &product)) return product;
  return count < 0 ? INT64_MIN : INT64_MAX;
}

double ArrowValues::decimal(int64_t index) const {
  // Where the digits and the power of ten are both exact in a float64, one division rounds rightly.
  static constexpr auto kPowers = [] {
    std::array<double, 23> powers{1};
    for (size_t i = 1; i < powers.size(); ++i) powers[i] = powers[i - 1] * 10;
    return powers;
  }();
  if (width_ <= 16 && scale_ >= 0 && scale_ < std::ssize(kPowers)) {
    const std::byte* stored = element(index);
    const __int128 digits = width_ == 16  ? load<__int128>(stored)
                            : width_ == 8 ? load<int64_t>(stored)
                                          : load<int32_t>(stored);
    if (digits > -(int64_t{1} << 53) && digits < int64_t{1} << 53)
      return static_cast<double>(static_cast<int64_t>(digits)) / kPowers[scale_];
  }
  std::string text;
  append_decimal(index, text);
  double number = NAN;
  parse_plain_number(text, '.', number);
  return number;
}

// A decimal is an integer in two's complement, of up to 256 bits, and a power of ten.
void ArrowValues::append_decimal(int64_t index, std::string& text) const {
  std::array<uint32_t, 8> all{};
  const std::span<uint32_t> words = std::span(all).first(std::clamp<int64_t>(width_ / 4, 1, 8));
  std::memcpy(words.data(), element(index), words.size_bytes());
  if (words.back() >> 31 != 0) {
    text += '-';
    uint64_t carry = 1;
    for (uint32_t& word : words) {
      carry += ~word;
      word = static_cast<uint32_t>(carry);
      carry >>= 32;
    }
  }
  std::string digits;  // The last comes first.
  while (std::ranges::any_of(words, std::identity()) || std::ssize(digits) <= std::max(scale_, 0)) {
    uint64_t rest = 0;
    for (size_t i = words.size(); i-- > 0;) {
      rest = rest << 32 | words[i];
      words[i] = static_cast<uint32_t>(rest / 10);
      rest %= 10;
    }
    digits += static_cast<char>('0' + rest);
  }
  if (scale_ > 0) digits.insert(scale_, 1, '.');
  if (scale_ < 0 && digits != "0") digits.insert(0, -scale_, '0');
  text.append(digits.rbegin(), digits.rend());
}

std::pair<int64_t, int64_t> ArrowValues::elements(int64_t index) const {
  const int64_t at = array_->offset + index;
  if (layout_ == Layout::Offsets32) return {buffer<int32_t>(1)[at], buffer<int32_t>(1)[at + 1]};
  if (layout_ == Layout::Offsets64) return {buffer<int64_t>(1)[at], buffer<int64_t>(1)[at + 1]};
  return {at * width_, (at + 1) * width_};
}

std::string_view ArrowValues::bytes(int64_t index) const {
  if (layout_ != Layout::Views) {
    const auto [from, to] = elements(index);
    if (from == to) return "";  // Its buffer may be null, which would make it a missing value.
    return {buffer<char>(layout_ == Layout::Fixed ? 1 : 2) + from, static_cast<size_t>(to - from)};
  }
  // A view has a length, and then the bytes themselves, or a prefix, a buffer and an offset in it.
  const char* view = buffer<char>(1) + (array_->offset + index) * 16;
  const auto length = load<uint32_t>(view);
  if (length <= 12) return {view + 4, length};
  return {buffer<char>(2 + load<int32_t>(view + 8)) + load<int32_t>(view + 12), length};
}

std::string_view ArrowValues::text(int64_t index, std::string& scratch) const {
  if (is_null(index)) return {};
  scratch.clear();
  switch (kind_) {
    case Kind::Text: return bytes(index);
    case Kind::Dictionary: return children_[0].text(integer(index), scratch);
    case Kind::Bool: return truth(index) ? "true" : "false";
    case Kind::Number:
      append_number({dtype_, {}, element(index)}, 0, scratch);
      if (scratch == "nan") return {};
      break;
    case Kind::Decimal: append_decimal(index, scratch); break;
    case Kind::Binary:
      // Older writers of Parquet do not mark their texts as such.
      if (valid_utf8_length(bytes(index)) == bytes(index).size()) return bytes(index);
      scratch = to_hex(bytes(index));
      break;
    case Kind::Uuid:
      scratch = to_hex(bytes(index));
      for (const size_t at : {8, 13, 18, 23}) scratch.insert(at, 1, '-');
      break;
    case Kind::Date: append_date(floor_div(micros(index), kMicrosInDay), scratch); break;
    case Kind::TimeOfDay: append_time_of_day(micros(index), scratch); break;
    case Kind::Timestamp:
      // With a zone, the count is of UTC, and the zone says only how to show it.
      append_date_and_time(micros(index), scratch);
      if (has_zone_) scratch += 'Z';
      break;
    case Kind::Elapsed: append_duration(micros(index), scratch); break;
    case Kind::List:
    case Kind::Struct: {
      JsonWriter json(scratch);
      write_json(index, json);
      break;
    }
    case Kind::Null:
    case Kind::Other: return {};
  }
  return scratch;
}

void ArrowValues::write_json(int64_t index, JsonWriter& json) const {
  if (is_null(index)) {
    json.raw("null");
  } else if (kind_ == Kind::Dictionary) {
    children_[0].write_json(integer(index), json);
  } else if (kind_ == Kind::List) {
    json.begin_array();
    for (auto [at, end] = elements(index); at < end; ++at) children_[0].write_json(at, json);
    json.end_array();
  } else if (kind_ == Kind::Struct) {
    json.begin_object();
    for (const ArrowValues& member : children_)
      member.write_json(member_index(index), json.key(member.name()));
    json.end_object();
  } else {
    std::string scratch;
    const std::string_view cell = text(index, scratch);
    if (cell.data() == nullptr)
      json.raw("null");
    else if (kind_ == Kind::Number && cell.ends_with("inf"))
      json.value(cell[0] == '-' ? "-Infinity" : "Infinity");
    else if (kind_ == Kind::Number || kind_ == Kind::Decimal || kind_ == Kind::Bool)
      json.raw(cell);
    else
      json.value(cell);
  }
}

}  // namespace tael
