#include "decision/features/packing.h"

#include <bit>
#include <cmath>
#include <cstring>

#include "base/error.h"

namespace tael::decision {
namespace {

static_assert(std::endian::native == std::endian::little);

constexpr std::string_view kCutShort = "stored events are cut short";

template <class Unsigned>
Unsigned take_count(std::string_view& rest) {
  Unsigned number = 0;
  for (size_t i = 0; i < rest.size() && 7 * i < 8 * sizeof number; ++i) {
    const auto byte = static_cast<unsigned char>(rest[i]);
    number |= static_cast<Unsigned>(byte & 127) << 7 * i;
    if (byte >= 128) continue;
    rest.remove_prefix(i + 1);
    return number;
  }
  throw Error(ErrorCode::InvalidModel, std::string(kCutShort));
}

}  // namespace

Packer& Packer::count(Uint128 number) {
  for (; number >= 128; number >>= 7) bytes_ += static_cast<char>(number | 128);
  bytes_ += static_cast<char>(number);
  return *this;
}

Packer& Packer::integer(Int128 number) {
  return count(static_cast<Uint128>(number) << 1 ^ static_cast<Uint128>(number >> 127));
}

Packer& Packer::word(uint64_t number) {
  bytes_.append(reinterpret_cast<const char*>(&number), sizeof number);
  return *this;
}

// Twice its hundredths if those give it exactly, and otherwise 1 and its bits.
Packer& Packer::number(double number) {
  const int64_t hundredths = std::abs(number) < 1e12 ? std::llround(number * 100) : 0;
  if (static_cast<double>(hundredths) / 100 == number) return integer(2 * hundredths);
  return integer(1).word(std::bit_cast<uint64_t>(number));
}

Packer& Packer::text(std::string_view text) {
  count(text.size());
  bytes_ += text;
  return *this;
}

uint64_t Unpacker::count() { return take_count<uint64_t>(rest_); }

Uint128 Unpacker::long_count() { return take_count<Uint128>(rest_); }

int64_t Unpacker::integer() {
  const uint64_t folded = count();
  return static_cast<int64_t>(folded >> 1 ^ -(folded & 1));
}

Int128 Unpacker::long_integer() {
  const Uint128 folded = long_count();
  return static_cast<Int128>(folded >> 1 ^ -(folded & 1));
}

uint64_t Unpacker::word() {
  uint64_t number = 0;
  std::memcpy(&number, take(sizeof number).data(), sizeof number);
  return number;
}

double Unpacker::number() {
  const int64_t twice = integer();
  return twice == 1 ? std::bit_cast<double>(word()) : static_cast<double>(twice) / 200;
}

std::string_view Unpacker::take(size_t size) {
  if (size > rest_.size()) throw Error(ErrorCode::InvalidModel, std::string(kCutShort));
  const std::string_view bytes = rest_.substr(0, size);
  rest_.remove_prefix(size);
  return bytes;
}

}  // namespace tael::decision
