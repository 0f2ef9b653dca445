#include "base/hash.h"

#include <xxhash.h>
#if defined(__x86_64__) && __has_include(<xxh_x86dispatch.h>)
#include <xxh_x86dispatch.h>  // The same function, with the widest vectors that the processor has.
#endif
#include <zlib.h>

namespace tael {

uint64_t checksum(std::span<const std::byte> bytes, uint64_t seed) {
  const uint64_t hash = XXH3_64bits_withSeed(bytes.data(), bytes.size(), seed);
#ifdef __x86_64__
  // The library's AVX-512 code leaves the upper halves of the registers in use. Until they are
  // cleared, Intel's processors run SSE code, and so all our plain C++, many times more slowly.
  if (__builtin_cpu_supports("avx")) asm volatile("vzeroupper");
#endif
  return hash;
}

uint32_t crc32_of(std::string_view text) {
  return crc32_z(0, reinterpret_cast<const Bytef*>(text.data()), text.size());
}

}  // namespace tael
