#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <span>
#include <string_view>
#include <type_traits>

#include "tael/error.h"

namespace tael {

// Engine files store these numbers. A String element is a std::string_view; F16 and BF16 elements
// are their 16 bits.
enum class DType : uint8_t {
  Bool,
  U8,
  I8,
  U16,
  I16,
  U32,
  I32,
  U64,
  I64,
  F16,
  BF16,
  F32,
  F64,
  String
};

template <class T>
constexpr DType dtype_of() {
  if constexpr (std::is_same_v<T, bool>)
    return DType::Bool;
  else if constexpr (std::is_same_v<T, uint8_t>)
    return DType::U8;
  else if constexpr (std::is_same_v<T, int8_t>)
    return DType::I8;
  else if constexpr (std::is_same_v<T, uint16_t>)
    return DType::U16;
  else if constexpr (std::is_same_v<T, int16_t>)
    return DType::I16;
  else if constexpr (std::is_same_v<T, uint32_t>)
    return DType::U32;
  else if constexpr (std::is_same_v<T, int32_t>)
    return DType::I32;
  else if constexpr (std::is_same_v<T, uint64_t>)
    return DType::U64;
  else if constexpr (std::is_same_v<T, int64_t>)
    return DType::I64;
  else if constexpr (std::is_same_v<T, float>)
    return DType::F32;
  else if constexpr (std::is_same_v<T, double>)
    return DType::F64;
  else {
    static_assert(std::is_same_v<T, std::string_view>, "not an element type of a tensor");
    return DType::String;
  }
}

// A tensor's extents, outermost first. It never allocates.
class Shape {
 public:
  static constexpr size_t kMaxRank = 8;

  Shape() = default;
  Shape(std::initializer_list<int64_t> extents)
      : Shape(std::span(extents.begin(), extents.size())) {}
  explicit Shape(std::span<const int64_t> extents) {
    for (const int64_t extent : extents) push_back(extent);
  }

  void push_back(int64_t extent) {
    if (rank_ == kMaxRank) throw Error(ErrorCode::Unsupported, "a tensor has at most 8 axes");
    extents_[rank_++] = extent;
  }

  size_t rank() const { return rank_; }
  int64_t operator[](size_t axis) const { return extents_[axis]; }
  int64_t& operator[](size_t axis) { return extents_[axis]; }
  const int64_t* begin() const { return extents_.data(); }
  const int64_t* end() const { return extents_.data() + rank_; }

  int64_t elements() const {
    int64_t count = 1;
    for (const int64_t extent : *this) count *= extent;
    return count;
  }

  bool operator==(const Shape& other) const {
    return std::equal(begin(), end(), other.begin(), other.end());
  }

 private:
  std::array<int64_t, kMaxRank> extents_{};
  size_t rank_ = 0;
};

// Dense, row-major elements that someone else owns, aligned for their type.
struct TensorView {
  DType dtype = DType::F32;
  Shape shape;
  const void* data = nullptr;

  template <class T>
  static TensorView of(const T* elements, const Shape& extents) {
    return {dtype_of<T>(), extents, elements};
  }

  // Throws unless the elements are of type T.
  template <class T>
  std::span<const T> values() const {
    if (dtype != dtype_of<T>())
      throw Error(ErrorCode::InvalidArgument, "the tensor holds another element type");
    return {static_cast<const T*>(data), static_cast<size_t>(shape.elements())};
  }
};

}  // namespace tael
