// Sweeps one row through 64 trees at a time. The row's codes stay in registers, and a byte permute
// hands each tree the one that its split tests. That needs AVX-512 VBMI, which Highway 1.0.3 does
// not expose.

#include "backends/cpu/forest/row_sweep.h"

#ifdef __x86_64__
#include <immintrin.h>
#endif

namespace tael::cpu::forest {
namespace {

#ifdef __x86_64__
#define TAEL_VBMI __attribute__((target("avx512f,avx512bw,avx512vbmi")))

// Each lane's code, from kTables registers of them. `high` has the ninth bit of each column.
template <int kTables>
TAEL_VBMI inline __m512i look_up(const __m512i* codes, __m512i column, uint64_t high) {
  if constexpr (kTables == 1) {
    return _mm512_permutexvar_epi8(column, codes[0]);
  } else if constexpr (kTables == 2) {
    return _mm512_permutex2var_epi8(codes[0], column, codes[1]);
  } else {
    return _mm512_mask_blend_epi8(kTables == 4 ? _mm512_movepi8_mask(column) : high,
                                  look_up<kTables / 2>(codes, column, high),
                                  look_up<kTables / 2>(codes + kTables / 2, column, high));
  }
}

template <int kVectors, int kTables, bool kMasked>
TAEL_VBMI inline void sweep_vectors(const RowLayout& layout, const RowChunk& chunk,
                                    const Code* codes, Exit* exits) {
  __m512i tables[kTables];
#pragma GCC unroll 8
  for (int i = 0; i < kTables; ++i) tables[i] = _mm512_loadu_si512(codes + i * kRowLanes);

  __m512i states[kVectors] = {};
  __m512i to = _mm512_setzero_si512();
  size_t at = chunk.first_step;
  for (int32_t step = 0; step < chunk.step_count; ++step) {
    to = _mm512_add_epi8(to, _mm512_set1_epi8(1));
#pragma GCC unroll 2
    for (__m512i& state : states) {
      const RowStep& splits = layout.steps[at];
      __m512i code =
          look_up<kTables>(tables, _mm512_load_si512(&splits.column), layout.high_columns[at]);
      if (kMasked) code = _mm512_and_si512(code, _mm512_load_si512(&layout.masks[at]));
      const __mmask64 right = _mm512_cmpgt_epi8_mask(code, _mm512_load_si512(&splits.limit));
      const __mmask64 moves =
          _mm512_mask_cmpeq_epi8_mask(right, state, _mm512_load_si512(&splits.exit));
      state = _mm512_mask_mov_epi8(state, moves, to);
      ++at;
    }
  }
#pragma GCC unroll 2
  for (int i = 0; i < kVectors; ++i) _mm512_storeu_si512(exits + i * kRowLanes, states[i]);
}

template <int kTables, bool kMasked>
TAEL_VBMI void sweep(const RowLayout& layout, const RowChunk& chunk, const Code* codes,
                     Exit* exits) {
  static_assert(Chunk::kMostTrees == 2 * kRowLanes);
  if (chunk.vectors == 2)
    sweep_vectors<2, kTables, kMasked>(layout, chunk, codes, exits);
  else
    sweep_vectors<1, kTables, kMasked>(layout, chunk, codes, exits);
}

template <bool kMasked>
RowSweep sweep_for(uint32_t columns) {
  if (columns <= kRowLanes) return sweep<1, kMasked>;
  if (columns <= 2 * kRowLanes) return sweep<2, kMasked>;
  if (columns <= 4 * kRowLanes) return sweep<4, kMasked>;
  return columns <= kMostRowColumns ? sweep<8, kMasked> : nullptr;
}
#endif

}  // namespace

RowSweep row_sweep_for([[maybe_unused]] Isa isa, [[maybe_unused]] uint32_t columns,
                       [[maybe_unused]] bool masked) {
#ifdef __x86_64__
  if (isa == Isa::Avx512 && __builtin_cpu_supports("avx512vbmi"))
    return masked ? sweep_for<true>(columns) : sweep_for<false>(columns);
#endif
  return nullptr;
}

}  // namespace tael::cpu::forest
