// Highway has no 8-bit dot product, so these loops use intrinsics.

#include "backends/cpu/integer_product.h"

#include <algorithm>
#include <array>
#include <cstdlib>

#include "backends/cpu/dot_product.h"
#include "ops/integer_linear.h"

#ifdef __x86_64__
#include <immintrin.h>
// GCC 12 reports this inside its own intrinsics.
#pragma GCC diagnostic ignored "-Wuninitialized"
#endif

namespace tael::cpu {
namespace {

void round_plainly(const RowsToRound& r) {
  const int64_t depth = r.depth;
  const float* gains = r.gains;
  const float* offsets = r.offsets;
  for (int64_t row = 0; row < r.rows; ++row) {
    const float* x = r.x + row * depth;
    // As integers, sizes keep their order and NaN comes last.
    unsigned peak = 0;
    for (int64_t k = 0; k < depth; ++k)
      peak = std::max(peak, math::bits_of(math::abs(math::fma(x[k], gains[k], offsets[k]))));
    const RowGrid grid = row_grid(math::reinterpret<float>(peak), r.per_row);
    r.steps[row] = grid.step;
    auto* levels = reinterpret_cast<int16_t*>(r.levels + row * r.level_stride);
    for (int64_t k = 0; k < depth; ++k)
      levels[k] = static_cast<int16_t>(on_grid(math::fma(x[k], gains[k], offsets[k]), grid));
  }
}

void multiply_plainly(const NarrowPanel& p) {
  for (int64_t row = 0; row < p.rows; ++row) {
    const NarrowRows<1, 2> levels(p, row);
    int32_t sums[kPanelWidth] = {};
    for (int64_t group = 0; group < p.groups; ++group) {
      const auto* x = reinterpret_cast<const int16_t*>(
          levels.rows[0] + levels.segment_start(group * 4 / levels.segment_bytes) +
          group * 4 % levels.segment_bytes);
      const int8_t* w = p.weights + group * p.width * 2;
      for (int64_t c = 0; c < p.width; ++c) sums[c] += x[0] * w[2 * c] + x[1] * w[2 * c + 1];
    }
    for (int64_t c = 0; c < p.width; ++c) {
      float sum = math::fma(static_cast<float>(sums[c]) * p.steps[row], p.scales[c], p.bias[c]);
      if (p.residual != nullptr) sum += p.residual[row * p.residual_stride + c];
      p.out[row * p.out_stride + c] = p.relu ? math::relu(sum) : sum;
    }
  }
}

constexpr IntegerOps kPlainIntegers{"scalar", 2, round_plainly, multiply_plainly};

#ifdef __x86_64__

// NOLINTBEGIN(portability-simd-intrinsics)
#define TAEL_AVX2 __attribute__((target("avx2,fma")))
#define TAEL_VNNI __attribute__((target("avx512f,avx512bw,avx512dq,avx512vl,avx512vnni,fma")))
#define TAEL_UNROLLED _Pragma("GCC unroll 8")

// y for 8 columns from k on, with zeros past the end.
TAEL_AVX2 inline __m256 eight_columns(const RowsToRound& r, const float* x, int64_t k) {
  if (r.depth - k >= 8) [[likely]] {
    return _mm256_fmadd_ps(_mm256_loadu_ps(x + k), _mm256_loadu_ps(r.gains + k),
                           _mm256_loadu_ps(r.offsets + k));
  }
  if (k >= r.depth) return _mm256_setzero_ps();
  const __m256i inside = _mm256_cmpgt_epi32(_mm256_set1_epi32(static_cast<int>(r.depth - k)),
                                            _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7));
  return _mm256_fmadd_ps(_mm256_maskload_ps(x + k, inside), _mm256_maskload_ps(r.gains + k, inside),
                         _mm256_maskload_ps(r.offsets + k, inside));
}

TAEL_AVX2 inline __m256i with_peaks(__m256i peaks, __m256 y) {
  return _mm256_max_epu32(peaks,
                          _mm256_and_si256(_mm256_castps_si256(y), _mm256_set1_epi32(INT32_MAX)));
}

TAEL_AVX2 inline RowGrid grid_of_peaks(__m256i peaks, bool per_row) {
  __m128i four = _mm_max_epu32(_mm256_castsi256_si128(peaks), _mm256_extracti128_si256(peaks, 1));
  four = _mm_max_epu32(four, _mm_shuffle_epi32(four, 0x4e));
  four = _mm_max_epu32(four, _mm_shuffle_epi32(four, 0xb1));
  return row_grid(math::reinterpret<float>(_mm_cvtsi128_si32(four)), per_row);
}

// A fixed grid needs no pass of its own: its peak only tells whether the row is finite.
template <int kGroup>
TAEL_AVX2 void round_avx2(const RowsToRound& rows) {
  const RowsToRound r = rows;  // A copy, which the stores below cannot alias.
  for (int64_t row = 0; row < r.rows; ++row) {
    const float* x = r.x + row * r.depth;
    __m256i peaks = _mm256_setzero_si256();
    RowGrid grid{1, 1};
    if (r.per_row) {
      for (int64_t k = 0; k < r.depth; k += 8) peaks = with_peaks(peaks, eight_columns(r, x, k));
      grid = grid_of_peaks(peaks, true);
    }
    std::byte* levels = r.levels + row * r.level_stride;
    for (int64_t k = 0; k < r.depth; k += 16) {
      __m256i whole[2];
      TAEL_UNROLLED for (int half = 0; half < 2; ++half) {
        const __m256 y = eight_columns(r, x, k + 8 * half);
        peaks = with_peaks(peaks, y);
        whole[half] = _mm256_cvtps_epi32(
            _mm256_min_ps(_mm256_mul_ps(y, _mm256_set1_ps(grid.factor)), _mm256_set1_ps(127)));
      }
      const __m256i both = _mm256_permute4x64_epi64(_mm256_packs_epi32(whole[0], whole[1]), 0xd8);
      if constexpr (kGroup == 2) {
        _mm256_storeu_si256(reinterpret_cast<__m256i*>(levels + 2 * k),
                            _mm256_max_epi16(both, _mm256_set1_epi16(-128)));
      } else {
        const __m128i bytes =
            _mm_packs_epi16(_mm256_castsi256_si128(both), _mm256_extracti128_si256(both, 1));
        _mm_storeu_si128(reinterpret_cast<__m128i*>(levels + k),
                         _mm_xor_si128(bytes, _mm_set1_epi8(-128)));
      }
    }
    r.steps[row] = r.per_row ? grid.step : grid_of_peaks(peaks, false).step;
  }
}

// The weights of one group for 8 columns.
template <int kGroup>
TAEL_AVX2 inline __m256i eight_weights(const int8_t* w) {
  if constexpr (kGroup == 2)
    return _mm256_cvtepi8_epi16(_mm_loadu_si128(reinterpret_cast<const __m128i*>(w)));
  else
    return _mm256_loadu_si256(reinterpret_cast<const __m256i*>(w));
}

// As intrinsics, GCC 12 copies the sums between registers, and takes one that they need for the
// ones.
template <int kGroup>
TAEL_AVX2 inline void add_group(__m256i& sums, __m256i x, __m256i weights) {
  alignas(32) static constexpr std::array<int16_t, 16> kOnes{1, 1, 1, 1, 1, 1, 1, 1,
                                                             1, 1, 1, 1, 1, 1, 1, 1};
  __m256i products = kGroup == 2 ? _mm256_madd_epi16(x, weights) : _mm256_maddubs_epi16(x, weights);
  if constexpr (kGroup == 4) asm volatile("vpmaddwd %1, %0, %0" : "+x"(products) : "m"(kOnes));
  asm volatile("vpaddd %1, %0, %0" : "+x"(sums) : "x"(products));
}

// 16 columns. `ahead` is fetched toward the cache meanwhile, `ahead_step` bytes further for each
// group.
template <int kGroup, int kRows>
[[gnu::flatten]] TAEL_AVX2 void multiply_avx2_tile(const NarrowPanel& p, int64_t row,
                                                   int64_t column, const int8_t* ahead,
                                                   int64_t ahead_step) {
  __m256i sums[kRows][2];
  TAEL_UNROLLED for (int v = 0; v < 2; ++v) {
    // This takes back the 128 that makes a byte's level unsigned.
    const __m256i excess = _mm256_mullo_epi32(
        _mm256_loadu_si256(reinterpret_cast<const __m256i*>(p.column_sums + column) + v),
        _mm256_set1_epi32(-128));
    TAEL_UNROLLED for (int r = 0; r < kRows; ++r) sums[r][v] =
        kGroup == 4 ? excess : _mm256_setzero_si256();
  }
  const NarrowRows<kRows, 4 / kGroup> x(p, row);
  const int64_t step = p.width * kGroup;
  const int8_t* w = p.weights + column * kGroup;
  for (int64_t segment = 0; segment * x.segment_bytes < p.groups * 4; ++segment) {
    int64_t at = x.segment_start(segment);
    for (const int64_t end = at + x.segment_bytes; at != end; at += 4, w += step) {
      if constexpr (kRows > 2) __builtin_prefetch(ahead += ahead_step, 0, 2);
      const __m256i weights[] = {eight_weights<kGroup>(w), eight_weights<kGroup>(w + 8 * kGroup)};
      TAEL_UNROLLED for (int r = 0; r < kRows; ++r) {
        const __m256i group = _mm256_set1_epi32(x.word(r, at));
        TAEL_UNROLLED for (int v = 0; v < 2; ++v) add_group<kGroup>(sums[r][v], group, weights[v]);
      }
    }
  }
  __m256 results[kRows][2];
  const auto each = [&](auto visit) TAEL_AVX2 {
    TAEL_UNROLLED for (int r = 0; r < kRows; ++r) {
      TAEL_UNROLLED for (int v = 0; v < 2; ++v) visit(results[r][v], r, v * 8);
    }
  };
  each([&](__m256& y, int r, int c) TAEL_AVX2 {
    y = _mm256_mul_ps(_mm256_cvtepi32_ps(sums[r][c / 8]), _mm256_set1_ps(p.steps[row + r]));
    y = _mm256_fmadd_ps(y, _mm256_loadu_ps(p.scales + column + c),
                        _mm256_loadu_ps(p.bias + column + c));
  });
  if (p.residual != nullptr) {
    const float* residual = p.residual + row * p.residual_stride + column;
    each([&](__m256& y, int r, int c) TAEL_AVX2 {
      y = _mm256_add_ps(y, _mm256_loadu_ps(residual + r * p.residual_stride + c));
    });
  }
  if (p.relu) {
    each([](__m256& y, int, int) TAEL_AVX2 {
      y = _mm256_and_ps(y, _mm256_cmp_ps(y, _mm256_setzero_ps(), _CMP_NLE_UQ));
    });
  }
  float* out = p.out + row * p.out_stride + column;
  const int64_t stride = p.out_stride;
  each([=](__m256& y, int r, int c) TAEL_AVX2 { _mm256_storeu_ps(out + r * stride + c, y); });
}

template <int kGroup>
void multiply_avx2(const NarrowPanel& p) {
  constexpr decltype(&multiply_avx2_tile<kGroup, 1>) kTiles[] = {
      multiply_avx2_tile<kGroup, 1>, multiply_avx2_tile<kGroup, 2>, multiply_avx2_tile<kGroup, 3>,
      multiply_avx2_tile<kGroup, 4>, multiply_avx2_tile<kGroup, 5>, multiply_avx2_tile<kGroup, 6>};
  // The next panel lies just behind this one, and the tiles share out fetching it.
  const int64_t tiles = (p.rows + 5) / 6;
  const int64_t step = (kPanelStep * kGroup + tiles - 1) / tiles;
  const int8_t* ahead = p.weights + p.groups * p.width * kGroup;
  for (int64_t tile = 0, row = 0; tile < tiles; ++tile) {
    const int64_t rows = (p.rows - row) / (tiles - tile);
    for (int64_t column = 0; column < p.width; column += kPanelStep, ahead += step * p.groups)
      kTiles[rows - 1](p, row, column, ahead, step);
    row += rows;
  }
}

constexpr IntegerOps kAvx2Integers{"AVX2", 2, round_avx2<2>, multiply_avx2<2>};
constexpr IntegerOps kAvx2Bytes{"AVX2 on bytes", 4, round_avx2<4>, multiply_avx2<4>};

// AVX2 multiplies bytes too, but saturates the sum of each pair at 16 bits. With weights of 7 bits,
// which quantisers offer for that reason, no pair comes so far.
bool pairs_cannot_saturate(const Tensor& weights) {
  return std::ranges::all_of(weights.values<int8_t>(),
                             [](int weight) { return std::abs(weight) <= 64; });
}

// y for 16 columns from k on, with zeros past the end.
TAEL_VNNI inline __m512 shifted_columns(const float* x, const float* gains, const float* offsets,
                                        int64_t k, int64_t depth) {
  if (depth - k >= 16) [[likely]] {
    return _mm512_fmadd_ps(_mm512_loadu_ps(x + k), _mm512_loadu_ps(gains + k),
                           _mm512_loadu_ps(offsets + k));
  }
  const auto inside = static_cast<__mmask16>((1U << (depth - k)) - 1);
  return _mm512_fmadd_ps(_mm512_maskz_loadu_ps(inside, x + k),
                         _mm512_maskz_loadu_ps(inside, gains + k),
                         _mm512_maskz_loadu_ps(inside, offsets + k));
}

// As in round_avx2, a fixed grid takes one pass.
template <bool kPerRow>
TAEL_VNNI inline void round_rows_vnni(const RowsToRound r) {
  for (int64_t row = 0; row < r.rows; ++row) {
    const float* x = r.x + row * r.depth;
    RowGrid grid{1, 1};
    if constexpr (kPerRow) {
      __m512i peaks = _mm512_setzero_si512();
      for (int64_t k = 0; k < r.depth; k += 16) {
        const __m512 sizes = _mm512_abs_ps(shifted_columns(x, r.gains, r.offsets, k, r.depth));
        peaks = _mm512_max_epu32(peaks, _mm512_castps_si512(sizes));
      }
      grid = row_grid(math::reinterpret<float>(_mm512_reduce_max_epu32(peaks)), true);
    }
    __m512 zeros = _mm512_setzero_ps();  // Or NaN, once some y is not finite.
    auto* levels = reinterpret_cast<__m128i*>(r.levels + row * r.level_stride);
    for (int64_t k = 0; k < r.depth; k += 16) {
      __m512 y = shifted_columns(x, r.gains, r.offsets, k, r.depth);
      if constexpr (kPerRow)
        y = _mm512_mul_ps(y, _mm512_set1_ps(grid.factor));
      else
        zeros = _mm512_or_ps(zeros, _mm512_sub_ps(y, y));
      const __m512i whole = _mm512_cvtps_epi32(_mm512_min_ps(y, _mm512_set1_ps(127)));
      _mm_storeu_si128(levels++, _mm_xor_si128(_mm512_cvtsepi32_epi8(whole), _mm_set1_epi8(-128)));
    }
    r.steps[row] =
        _mm512_cmp_ps_mask(zeros, zeros, _CMP_UNORD_Q) == 0 ? grid.step : math::quiet_nan<float>();
  }
}

TAEL_VNNI void round_vnni(const RowsToRound& rows) {
  rows.per_row ? round_rows_vnni<true>(rows) : round_rows_vnni<false>(rows);
}

constexpr IntegerOps kVnniIntegers{"AVX-512 VNNI", 4, round_vnni, multiply_bytes_vnni};
constexpr IntegerOps kAmxIntegers{"AMX", 4, round_vnni, multiply_bytes_amx};
// NOLINTEND(portability-simd-intrinsics)

#endif

}  // namespace

const IntegerOps& integer_ops([[maybe_unused]] Isa isa, [[maybe_unused]] const Tensor& weights) {
#ifdef __x86_64__
  if (isa.has(Feature::Amx)) return kAmxIntegers;
  if (isa.has(Feature::Vnni)) return kVnniIntegers;
  if (isa.has(Feature::Avx2)) return pairs_cannot_saturate(weights) ? kAvx2Bytes : kAvx2Integers;
#endif
  return kPlainIntegers;
}

}  // namespace tael::cpu
