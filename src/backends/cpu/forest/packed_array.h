#pragma once

#include <span>

#include "base/buffer.h"

namespace tael::cpu::forest {

// Plain items, aligned to 64, in memory of their own or where they lie in an engine file. Copies
// share them.
template <class T>
class PackedArray {
 public:
  PackedArray() = default;
  // Of zeros.
  explicit PackedArray(size_t count) : bytes_(Buffer::allocate(count * sizeof(T))) {}
  explicit PackedArray(std::span<const T> items) : bytes_(Buffer::copy_of(std::as_bytes(items))) {}
  explicit PackedArray(Buffer bytes) : bytes_(std::move(bytes)) {}

  const Buffer& bytes() const { return bytes_; }
  size_t size() const { return bytes_.size() / sizeof(T); }
  bool empty() const { return size() == 0; }

  T* data() const { return bytes_.as<T>(); }
  T* begin() const { return data(); }
  T* end() const { return data() + size(); }
  T& operator[](size_t index) const { return data()[index]; }

 private:
  Buffer bytes_;
};

}  // namespace tael::cpu::forest
