#pragma once

#include <cstddef>
#include <span>

#include "base/buffer.h"

namespace tael::cpu::forest {

// Zeroed elements in a Buffer. A large one gets huge pages, which matter to tables read at random,
// and are quicker to fault in.
template <class T>
class Array : public std::span<T> {
 public:
  Array() = default;
  explicit Array(size_t size) : Array(Buffer::allocate(size * sizeof(T)), size) {}

 private:
  Array(Buffer buffer, size_t size)
      : std::span<T>(buffer.as<T>(), size), buffer_(std::move(buffer)) {}

  Buffer buffer_;
};

}  // namespace tael::cpu::forest
