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

// The codes of each vector start `gap` after the last's.
template <int kVectors, int kTables, bool kMasked>
TAEL_VBMI void sweep_vectors(const RowLayout& layout, const RowChunk& chunk, const Code* codes,
                             size_t gap, Exit* exits) {
  __m512i tables[kVectors][kTables];
#pragma GCC unroll 16
  for (int i = 0; i < kVectors * kTables; ++i) {
    tables[i / kTables][i % kTables] =
        _mm512_loadu_si512(codes + i / kTables * gap + i % kTables * kRowLanes);
  }

  __m512i states[kVectors] = {};
  __m512i to = _mm512_setzero_si512();
  size_t at = chunk.first_step;
  for (int32_t step = 0; step < chunk.step_count; ++step) {
    to = _mm512_add_epi8(to, _mm512_set1_epi8(1));
#pragma GCC unroll 2
    for (int vector = 0; vector < kVectors; ++vector) {
      __m512i& state = states[vector];
      const RowStep& splits = layout.steps[at];
      __m512i code = look_up<kTables>(tables[vector], _mm512_load_si512(&splits.column),
                                      layout.high_columns[at]);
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

template <int kVectors, bool kMasked>
auto kernel_for(uint32_t columns) {
  if (columns <= kRowLanes) return sweep_vectors<kVectors, 1, kMasked>;
  if (columns <= 2 * kRowLanes) return sweep_vectors<kVectors, 2, kMasked>;
  if (columns <= 4 * kRowLanes) return sweep_vectors<kVectors, 4, kMasked>;
  return sweep_vectors<kVectors, 8, kMasked>;
}

template <bool kMasked>
auto kernel_for(const RowChunk& chunk) {
  static_assert(Chunk::kMostTrees == 2 * kRowLanes);
  return chunk.vectors == 2 ? kernel_for<2, kMasked>(chunk.columns)
                            : kernel_for<1, kMasked>(chunk.columns);
}

void sweep(const RowLayout& layout, const RowChunk& chunk, const Code* codes, Exit* exits) {
  const auto kernel = layout.masks.empty() ? kernel_for<false>(chunk) : kernel_for<true>(chunk);
  if (chunk.gathered.empty()) return kernel(layout, chunk, codes, 0, exits);

  alignas(64) Code gathered[2 * kMostRowColumns];
  for (int vector = 0; vector < chunk.vectors; ++vector) {
    Code* next = gathered + vector * kMostRowColumns;
#pragma GCC unroll 8
    for (const uint32_t column : chunk.gathered[vector]) *next++ = codes[column];
  }
  kernel(layout, chunk, gathered, kMostRowColumns, exits);
}
#endif

}  // namespace

RowSweep row_sweep_for([[maybe_unused]] Isa isa) {
#ifdef __x86_64__
  if (isa.has(Feature::Vbmi)) return sweep;
#endif
  return nullptr;
}

}  // namespace tael::cpu::forest
