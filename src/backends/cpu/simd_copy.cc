// Highway compiles this file once for each instruction set.

#include "backends/cpu/simd_copy.h"

#include <algorithm>
#include <cstring>
#include <string_view>

#include "backends/cpu/simd_targets.h"

// clang-format off
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/simd_copy.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>
#include "backends/cpu/simd_floats-inl.h"
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace tael::cpu::HWY_NAMESPACE {
namespace {

// From here on, the C library's copy repays its call.
[[maybe_unused]] constexpr int64_t kLongRowBytes = 1024;

template <int64_t kSize>
void copy_singly(const MatrixCopy& copy) {
  const MatrixCopy m = copy;  // A copy, which the stores cannot alias.
  if (m.columns < 4) {        // The inner loop should be the long one.
    for (int64_t column = 0; column < m.columns; ++column) {
      const auto* from = static_cast<const std::byte*>(m.from) + column * m.column_stride * kSize;
      auto* to = static_cast<std::byte*>(m.to) + column * kSize;
      for (int64_t row = 0; row < m.rows; ++row)
        std::memcpy(to + row * m.to_stride * kSize, from + row * m.row_stride * kSize, kSize);
    }
    return;
  }
  for (int64_t row = 0; row < m.rows; ++row) {
    const auto* from = static_cast<const std::byte*>(m.from) + row * m.row_stride * kSize;
    auto* to = static_cast<std::byte*>(m.to) + row * m.to_stride * kSize;
    if (m.column_stride == 1) {
      std::memcpy(to, from, m.columns * kSize);
      continue;
    }
    for (int64_t column = 0; column < m.columns; ++column)
      std::memcpy(to + column * kSize, from + column * m.column_stride * kSize, kSize);
  }
}

#if TAEL_HAS_VECTORS
// Four elements from each of as many columns, `step` apart, as the vector has room for.
template <class D>
HWY_INLINE hn::Vec<D> load_fours(D d, const float* from, int64_t step) {
  if constexpr (hn::MaxLanes(D()) == 4) {
    return hn::LoadU(d, from);
  } else {
    constexpr int64_t kInHalf = hn::MaxLanes(D()) / 8;
    const hn::Half<D> half;
    return hn::Combine(d, load_fours(half, from + kInHalf * step, step),
                       load_fours(half, from, step));
  }
}

// Four rows of one vector, whose source has its rows side by side.
template <class D>
HWY_INLINE void transpose_block(D d, const float* from, int64_t column_stride, float* to,
                                int64_t to_stride) {
  hn::Vec<D> v[4];
  for (int i = 0; i < 4; ++i) v[i] = load_fours(d, from + i * column_stride, 4 * column_stride);
  const auto low_even = hn::InterleaveLower(d, v[0], v[2]);
  const auto low_odd = hn::InterleaveLower(d, v[1], v[3]);
  const auto high_even = hn::InterleaveUpper(d, v[0], v[2]);
  const auto high_odd = hn::InterleaveUpper(d, v[1], v[3]);
  hn::StoreU(hn::InterleaveLower(d, low_even, low_odd), d, to);
  hn::StoreU(hn::InterleaveUpper(d, low_even, low_odd), d, to + to_stride);
  hn::StoreU(hn::InterleaveLower(d, high_even, high_odd), d, to + 2 * to_stride);
  hn::StoreU(hn::InterleaveUpper(d, high_even, high_odd), d, to + 3 * to_stride);
}

// Takes the widest vector that a row fills. The last of a row overlaps the one before it.
template <class D>
HWY_INLINE void copy_vectors(D d, const MatrixCopy m) {
  constexpr auto kWidth = static_cast<int64_t>(hn::MaxLanes(D()));
  if (m.columns < kWidth) {
    if constexpr (kWidth > 4) return copy_vectors(hn::Half<D>(), m);
    return copy_singly<4>(m);
  }
  const auto* from = static_cast<const float*>(m.from);
  auto* to = static_cast<float*>(m.to);
  const int64_t last = m.columns - kWidth;
  if (m.column_stride == 1) {
    for (int64_t row = 0; row < m.rows; ++row, from += m.row_stride, to += m.to_stride) {
      // The empty statement keeps the compiler from making this loop a call.
      for (int64_t at = 0; at < last; at += kWidth) {
        hn::StoreU(hn::LoadU(d, from + at), d, to + at);
        asm("");
      }
      hn::StoreU(hn::LoadU(d, from + last), d, to + last);
    }
  } else if (m.column_stride == 0) {
    for (int64_t row = 0; row < m.rows; ++row, from += m.row_stride, to += m.to_stride) {
      float element = 0;
      std::memcpy(&element, from, sizeof element);
      const auto repeated = hn::Set(d, element);
      for (int64_t at = 0; at < last; at += kWidth) hn::StoreU(repeated, d, to + at);
      hn::StoreU(repeated, d, to + last);
    }
  } else {
    for (int64_t column = 0; column < m.columns; column += kWidth) {
      const int64_t at = std::min(column, last);
      for (int64_t next = 0; next < m.rows; next += 4) {
        const int64_t row = std::min(next, m.rows - 4);
        transpose_block(d, from + at * m.column_stride + row, m.column_stride,
                        to + row * m.to_stride + at, m.to_stride);
      }
    }
  }
}

// Two or three columns whose sources each lie together, as an image's colours do, into dense rows.
template <class D>
HWY_INLINE void interleave_columns(D d, const MatrixCopy m) {
  constexpr auto kWidth = static_cast<int64_t>(hn::MaxLanes(D()));
  if (m.rows < kWidth) {
    if constexpr (kWidth > 4) return interleave_columns(hn::Half<D>(), m);
    return copy_singly<4>(m);
  }
  for (int64_t next = 0; next < m.rows; next += kWidth) {
    const int64_t row = std::min(next, m.rows - kWidth);
    const auto column = [&](int index) HWY_ATTR {
      return hn::LoadU(d, static_cast<const float*>(m.from) + index * m.column_stride + row);
    };
    float* to = static_cast<float*>(m.to) + row * m.columns;
    if (m.columns == 2)
      hn::StoreInterleaved2(column(0), column(1), d, to);
    else
      hn::StoreInterleaved3(column(0), column(1), column(2), d, to);
  }
}

void copy_words(const MatrixCopy& m) {
  if ((m.columns == 2 || m.columns == 3) && m.row_stride == 1 && m.to_stride == m.columns)
    return interleave_columns(kFloats, m);
  const bool has_vectors = m.column_stride == 1
                               ? m.columns * 4 < kLongRowBytes
                               : m.column_stride == 0 || (m.row_stride == 1 && m.rows >= 4);
  has_vectors ? copy_vectors(kFloats, m) : copy_singly<4>(m);
}
#else
void copy_words(const MatrixCopy& m) { copy_singly<4>(m); }
#endif

}  // namespace

CopyMatrix copier_for(size_t element_size) {
  switch (element_size) {
    case 1: return copy_singly<1>;
    case 2: return copy_singly<2>;
    case 4: return copy_words;
    case 8: return copy_singly<8>;
    default: return copy_singly<sizeof(std::string_view)>;
  }
}

}  // namespace tael::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tael::cpu {

CopyMatrix matrix_copier(size_t element_size, Isa isa) {
  return TAEL_FOR_ISA(isa, copier_for)(element_size);
}

}  // namespace tael::cpu
#endif
