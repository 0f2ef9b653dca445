#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>

namespace tael {

// XXH3, 64 bits. It detects damage, not forgery. Stored in files, so it never changes.
uint64_t checksum(std::span<const std::byte> bytes, uint64_t seed = 0);

inline uint64_t checksum(std::string_view text, uint64_t seed = 0) {
  return checksum(std::as_bytes(std::span(text)), seed);
}

// The CRC-32 of zlib, Java and Spark, for a hash that a model's training code must compute too.
uint32_t crc32_of(std::string_view text);

}  // namespace tael
