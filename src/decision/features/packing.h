#pragma once

#include <cstdint>
#include <string>
#include <string_view>

// The compact bytes in which events and their summaries are stored. A count is in LEB128: seven
// bits to a byte, the least significant first. Stores keep these bytes, so their form is fixed.

namespace tael::decision {

__extension__ using Int128 = __int128;
__extension__ using Uint128 = unsigned __int128;

class Packer {
 public:
  // Appends to `bytes`, which must outlive it.
  explicit Packer(std::string& bytes) : bytes_(bytes) {}

  Packer& count(Uint128 number);
  // Small in either direction.
  Packer& integer(Int128 number);
  // Eight bytes, for a digest.
  Packer& word(uint64_t number);
  // An amount of money takes two to four bytes, and any other number nine.
  Packer& number(double number);
  Packer& text(std::string_view text);

 private:
  std::string& bytes_;
};

// Each throws InvalidModel if the bytes end too soon.
class Unpacker {
 public:
  explicit Unpacker(std::string_view bytes) : rest_(bytes) {}

  bool is_done() const { return rest_.empty(); }
  std::string_view rest() const { return rest_; }

  uint64_t count();
  Uint128 long_count();
  int64_t integer();
  Int128 long_integer();
  uint64_t word();
  double number();
  std::string_view text() { return take(count()); }
  std::string_view take(size_t size);

 private:
  std::string_view rest_;
};

}  // namespace tael::decision
