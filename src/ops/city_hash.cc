#include "ops/city_hash.h"

#include <bit>
#include <cstring>
#include <utility>

namespace tael {
namespace {

static_assert(std::endian::native == std::endian::little);

using std::rotr;

constexpr uint64_t k0 = 0xc3a5c85c97cb3127;
constexpr uint64_t k1 = 0xb492b66fbe98f273;
constexpr uint64_t k2 = 0x9ae16a3b2f90404f;
constexpr uint64_t k3 = 0xc949d7c7509e6557;

template <class Word = uint64_t>
uint64_t word(std::string_view text, size_t offset) {
  Word value = 0;
  std::memcpy(&value, &text[offset], sizeof(value));
  return value;
}

uint64_t fold(uint64_t x) { return x ^ (x >> 47); }

uint64_t mix(uint64_t u, uint64_t v) {
  constexpr uint64_t q = 0x9ddfea08eb382d69;
  return q * fold(q * (v ^ fold(q * (u ^ v))));
}

struct Lanes {
  uint64_t low;
  uint64_t high;
};

uint64_t hash_up_to_32(std::string_view text) {
  const uint64_t n = text.size();
  if (n == 0) return k2;
  if (n < 4) {
    const auto byte = [&](size_t offset) { return word<uint8_t>(text, offset); };
    return k2 * fold((k2 * (byte(0) + 256 * byte(n / 2))) ^ (k3 * (n + 4 * byte(n - 1))));
  }
  if (n <= 8) return mix(n + 8 * word<uint32_t>(text, 0), word<uint32_t>(text, n - 4));
  const uint64_t last = word(text, n - 8);
  if (n <= 16) return last ^ mix(word(text, 0), rotr(last + n, static_cast<int>(n)));
  const uint64_t head = k1 * word(text, 0);
  const uint64_t tail = k2 * last;
  return mix(rotr(head - word(text, 8), 43) + rotr(tail, 30) + k0 * word(text, n - 16),
             head + rotr(word(text, 8) ^ k3, 20) - tail + n);
}

// Each end's 32 bytes are digested alone, from running sums of their words, and then crossed.
uint64_t hash_up_to_64(std::string_view text) {
  const uint64_t n = text.size();
  const auto digest = [&](size_t start, uint64_t seed) {
    const uint64_t one = seed + word(text, start);
    const uint64_t two = one + word(text, start + 8);
    const uint64_t three = two + word(text, start + 16);
    const uint64_t last = word(text, start + 24);
    return Lanes{three + last,
                 rotr(one + last, 52) + rotr(one, 37) + rotr(two, 7) + rotr(three, 31)};
  };
  const Lanes front = digest(0, k0 * (n + word(text, n - 16)));
  const Lanes back = digest(n - 32, word(text, 16));
  const uint64_t crossed = fold(k2 * (front.low + back.high) + k0 * (back.low + front.high));
  return k2 * fold(k0 * crossed + front.high);
}

// The last 64 bytes seed a state, which then takes in each block of 64 that ends before the text.
uint64_t hash_longer(std::string_view text) {
  const uint64_t n = text.size();
  const auto digest = [&](size_t start, const Lanes& seed) {
    const uint64_t one = seed.low + word(text, start);
    const uint64_t three = one + word(text, start + 8) + word(text, start + 16);
    const uint64_t last = word(text, start + 24);
    return Lanes{three + last, one + rotr(seed.high + one + last, 21) + rotr(three, 44)};
  };
  const uint64_t seed = word(text, n - 16) ^ k1;
  Lanes front = digest(n - 64, {n, seed});
  Lanes back = digest(n - 32, {n * k1, k0});
  uint64_t z = (word(text, n - 56) ^ k0) + k1 * fold(front.high);
  uint64_t x = k1 * rotr(z + word(text, 0), 39);
  uint64_t y = k1 * rotr(seed, 33);
  for (size_t block = 0; block + 64 < n; block += 64) {
    x = (k1 * rotr(x + y + front.low + word(text, block + 16), 37)) ^ back.high;
    y = (k1 * rotr(y + front.high + word(text, block + 48), 42)) ^ front.low;
    z = rotr(z ^ back.low, 33);
    front = digest(block, {k1 * front.high, x + back.low});
    back = digest(block + 32, {z + back.high, y});
    std::swap(x, z);
  }
  return mix(mix(front.low, back.low) + k1 * fold(y) + z, mix(front.high, back.high) + x);
}

}  // namespace

uint64_t city_hash_v1(std::string_view text) {
  if (text.size() <= 32) return hash_up_to_32(text);
  return text.size() <= 64 ? hash_up_to_64(text) : hash_longer(text);
}

}  // namespace tael
