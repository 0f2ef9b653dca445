#pragma once

#include <array>
#include <cstdint>
#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>

namespace tael::decision {

struct Digest {
  std::array<char, 32> bytes{};

  std::string_view view(size_t length = 32) const { return {bytes.data(), length}; }
  // The first eight bytes, for an index.
  int64_t number() const;
  bool operator==(const Digest&) const = default;
};

Digest sha256(std::string_view bytes);

// Of the parts, each after its length, so that no two lists give the same bytes.
Digest sha256_of_parts(std::initializer_list<std::string_view> parts);

// Eight bytes, the least significant first.
class Packed {
 public:
  explicit Packed(int64_t number);
  operator std::string_view() const { return {bytes_.data(), bytes_.size()}; }

 private:
  std::array<char, 8> bytes_;
};
int64_t unpack(std::string_view bytes);

// From the system's generator.
std::string random_bytes(size_t count);

}  // namespace tael::decision
