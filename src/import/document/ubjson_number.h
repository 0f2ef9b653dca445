#pragma once

#include <bit>
#include <cstdint>
#include <string_view>

namespace tael {

// Bytes in a UBJSON number with this marker, or 0 if the marker is not a number's.
constexpr size_t ubjson_width(char marker) {
  switch (marker) {
    case 'i':
    case 'U': return 1;
    case 'I': return 2;
    case 'l':
    case 'd': return 4;
    case 'L':
    case 'D': return 8;
    default: return 0;
  }
}

constexpr bool ubjson_is_float(char marker) { return marker == 'd' || marker == 'D'; }

// The big-endian number of ubjson_width(marker) bytes. For a float's marker, T must be a float.
template <class T>
T ubjson_number(char marker, std::string_view bytes) {
  uint64_t bits = 0;
  for (const unsigned char byte : bytes) bits = bits << 8 | byte;
  switch (marker) {
    case 'i': return static_cast<T>(static_cast<int64_t>(bits << 56) >> 56);
    case 'I': return static_cast<T>(static_cast<int16_t>(bits));
    case 'l': return static_cast<T>(static_cast<int32_t>(bits));
    case 'd': return static_cast<T>(std::bit_cast<float>(static_cast<uint32_t>(bits)));
    case 'D': return static_cast<T>(std::bit_cast<double>(bits));
    default: return static_cast<T>(static_cast<int64_t>(bits));
  }
}

}  // namespace tael
