// AVX-512 holds a small tree's leaves in registers, and picks a vector of them with a few permutes.
// Highway 1.0.3 has no permute of two registers, so this uses intrinsics.

#include "backends/cpu/forest/small_tables.h"

#ifdef __x86_64__
#include <immintrin.h>
#endif

namespace tael::cpu::forest {
namespace {

#ifdef __x86_64__
#define TAEL_AVX512 __attribute__((target("avx512f,avx512bw,avx512dq,avx512vl")))

template <class T>
struct Lanes;

template <>
struct Lanes<float> {
  using Vector = __m512;
  static constexpr int kCount = 16;

  TAEL_AVX512 static Vector load(const float* from) { return _mm512_loadu_ps(from); }
  TAEL_AVX512 static void store(Vector v, float* to) { _mm512_storeu_ps(to, v); }
  TAEL_AVX512 static __m512i widen(const Exit* exits) {
    return _mm512_cvtepu8_epi32(_mm_loadu_si128(reinterpret_cast<const __m128i*>(exits)));
  }
  TAEL_AVX512 static Vector pick(Vector low, Vector high, __m512i index) {
    return _mm512_permutex2var_ps(low, index, high);
  }
  TAEL_AVX512 static Vector by_bit(Vector clear, Vector set, __m512i index, int bit) {
    return _mm512_mask_blend_ps(_mm512_test_epi32_mask(index, _mm512_set1_epi32(bit)), clear, set);
  }
};

template <>
struct Lanes<double> {
  using Vector = __m512d;
  static constexpr int kCount = 8;

  TAEL_AVX512 static Vector load(const double* from) { return _mm512_loadu_pd(from); }
  TAEL_AVX512 static void store(Vector v, double* to) { _mm512_storeu_pd(to, v); }
  TAEL_AVX512 static __m512i widen(const Exit* exits) {
    return _mm512_cvtepu8_epi64(_mm_loadl_epi64(reinterpret_cast<const __m128i*>(exits)));
  }
  TAEL_AVX512 static Vector pick(Vector low, Vector high, __m512i index) {
    return _mm512_permutex2var_pd(low, index, high);
  }
  TAEL_AVX512 static Vector by_bit(Vector clear, Vector set, __m512i index, int bit) {
    return _mm512_mask_blend_pd(_mm512_test_epi64_mask(index, _mm512_set1_epi64(bit)), clear, set);
  }
};

// table[index] for each lane, from a table of kVectors vectors.
template <int kVectors, class T, class L = Lanes<T>>
TAEL_AVX512 inline typename L::Vector look_up(const T* table, __m512i index) {
  if constexpr (kVectors == 2) {
    return L::pick(L::load(table), L::load(table + L::kCount), index);
  } else {
    constexpr int kHalf = kVectors / 2 * L::kCount;
    return L::by_bit(look_up<kVectors / 2>(table, index),
                     look_up<kVectors / 2>(table + kHalf, index), index, kHalf);
  }
}

template <int kVectors, class T, class L = Lanes<T>>
TAEL_AVX512 inline void add_tree(const T* table, const Exit* exits, typename L::Vector* sums) {
#pragma GCC unroll 8
  for (int i = 0; i < kBlockRows / L::kCount; ++i)
    sums[i] += look_up<kVectors>(table, L::widen(exits + i * L::kCount));
}

template <class T, class L = Lanes<T>>
TAEL_AVX512 void add_trees(const SmallTables<T>& tables, int rows, T* sums, int64_t stride) {
  alignas(64) T block[kBlockRows] = {};
  for (int row = 0; row < rows; ++row) block[row] = sums[row * stride];
  typename L::Vector vectors[kBlockRows / L::kCount];
#pragma GCC unroll 8
  for (int i = 0; i < kBlockRows / L::kCount; ++i) vectors[i] = L::load(block + i * L::kCount);

  for (int tree = 0; tree < tables.tree_count; ++tree) {
    const T* table = tables.values + tables.first_exit[tree];
    const Exit* exits = tables.exits + tree * kBlockRows;
    const int leaves = tables.first_exit[tree + 1] - tables.first_exit[tree];
    if (leaves <= 2 * L::kCount)
      add_tree<2>(table, exits, vectors);
    else if (leaves <= 4 * L::kCount)
      add_tree<4>(table, exits, vectors);
    else
      add_tree<8>(table, exits, vectors);
  }

#pragma GCC unroll 8
  for (int i = 0; i < kBlockRows / L::kCount; ++i) L::store(vectors[i], block + i * L::kCount);
  for (int row = 0; row < rows; ++row) sums[row * stride] = block[row];
}
#endif

}  // namespace

template <class T>
SmallTableAdder<T> small_table_adder([[maybe_unused]] Isa isa) {
#ifdef __x86_64__
  if (isa.has(Feature::Avx512)) return add_trees<T>;
#endif
  return nullptr;
}

template SmallTableAdder<float> small_table_adder<float>(Isa);
template SmallTableAdder<double> small_table_adder<double>(Isa);

}  // namespace tael::cpu::forest
