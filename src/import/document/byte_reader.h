#pragma once

#include <cstdint>
#include <cstring>
#include <string_view>
#include <vector>

#include "base/error.h"

namespace tael {

// Reads a file of little-endian numbers and structures from its start to its end. Throws
// InvalidModel for a read past the end, before it allocates anything.
class ByteReader {
 public:
  explicit ByteReader(std::string_view bytes) : bytes_(bytes) {}

  bool at_end() const { return position_ == bytes_.size(); }

  std::string_view take_bytes(uint64_t count, uint64_t size = 1) {
    check_model(size == 0 || count <= (bytes_.size() - position_) / size,
                "the file is truncated or damaged near byte {}: a length reaches past its end",
                position_);
    position_ += count * size;
    return bytes_.substr(position_ - count * size, count * size);
  }

  template <class T>
  T take() {
    T value;
    take_bytes(sizeof value).copy(reinterpret_cast<char*>(&value), sizeof value);
    return value;
  }

  template <class T>
  std::vector<T> take(uint64_t count) {
    const std::string_view bytes = take_bytes(count, sizeof(T));
    std::vector<T> values(count);
    if (count > 0) std::memcpy(values.data(), bytes.data(), bytes.size());
    return values;
  }

  // These two come after their length, in 64 bits.
  template <class T>
  std::vector<T> take_list() {
    return take<T>(take<uint64_t>());
  }
  std::string_view take_text() { return take_bytes(take<uint64_t>()); }

 private:
  std::string_view bytes_;
  size_t position_ = 0;
};

}  // namespace tael
