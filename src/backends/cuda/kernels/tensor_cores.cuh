#pragma once

// The tensor cores' instructions, for float16, bfloat16 and int8.
//
// Both operands lie in shared memory as panels: a PanelLine of 128 bytes of depth for each column
// of the weights, or each row of x. A step multiplies 32 bytes of depth. The weights are a warp's
// first operand, so that a product of few rows wastes at most 7 of them.

#include "common.cuh"
#include "protocol.h"
#include "quick_math.cuh"

namespace tael::gpu {

constexpr int kLineUnits = kPanelLineBytes / sizeof(uint4);

struct PanelLine {
  uint4 units[kLineUnits];
};

// Each line has its units in another order, so that those of 8 lines are in different banks. It is
// the order that wgmma calls a swizzle of 128 bytes.
__forceinline__ uint4* unit_of(PanelLine* panel, unsigned line, unsigned unit) {
  return &panel[line].units[unit ^ line % 8];
}

// The same in Pieces, which may be smaller than a unit.
template <class Piece>
__forceinline__ Piece* piece_of(PanelLine* panel, unsigned line, unsigned piece) {
  constexpr int kUnitPieces = sizeof(uint4) / sizeof(Piece);
  return reinterpret_cast<Piece*>(unit_of(panel, line, piece / kUnitPieces)) + piece % kUnitPieces;
}

template <bool kIsInteger>
struct SumType {
  using Type = float;
};
template <>
struct SumType<true> {
  using Type = int;
};
template <class Element>
using SumOf = typename SumType<sizeof(Element) == 1>::Type;

// Lane l gives the address of unit l % 8 of matrix l / 8, and gets its 4 bytes of each matrix.
__forceinline__ uint4 load_matrices(const uint4* unit) {
  uint4 parts;
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(parts.x), "=r"(parts.y), "=r"(parts.z), "=r"(parts.w)
               : "r"(shared_address(unit))
               : "memory");
  return parts;
}

__forceinline__ uint4 load_transposed_matrices(const uint4* unit) {
  uint4 parts;
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(parts.x), "=r"(parts.y), "=r"(parts.z), "=r"(parts.w)
               : "r"(shared_address(unit))
               : "memory");
  return parts;
}

// Two neighbours of an operand, as a register holds them.
template <class Element>
__forceinline__ unsigned narrow_pair(float low, float high) {
  unsigned pair;
  if constexpr (kArchitecture < 80)
    pair = math::cast<Element>(low).bits | math::cast<Element>(high).bits << 16;
  else if constexpr (math::kSame<Element, math::Float16>)
    asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
  else
    asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
  return pair;
}

// A plain cast to Element, two at a time where it can. A NaN may come out as any NaN.
template <class Element>
__forceinline__ Element narrowed(float value) {
  return math::cast<Element>(value);
}

template <class Element, int kCount>
__forceinline__ Pack<Element, kCount> narrowed(Pack<float, kCount> values) {
  if constexpr (kCount == 1) {
    return {narrowed<Element>(values.at[0])};
  } else {
    Pack<unsigned, kCount / 2> pairs;
    unrolled<kCount / 2>(
        [&](int j) { pairs.at[j] = narrow_pair<Element>(values.at[2 * j], values.at[2 * j + 1]); });
    return math::reinterpret<Pack<Element, kCount>>(pairs);
  }
}

#define TAEL_MMA(form, kind)                                       \
  asm("mma.sync.aligned." form                                     \
      " {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, "            \
      "{%0, %1, %2, %3};"                                          \
      : kind(sums[0]), kind(sums[1]), kind(sums[2]), kind(sums[3]) \
      : "r"(w.x), "r"(w.y), "r"(w.z), "r"(w.w), "r"(x_low), "r"(x_high))

// The T4's instructions take half a step.
__forceinline__ void add_half_step(unsigned w_top, unsigned w_bottom, unsigned x, float* sums) {
  asm("mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {%0, %1, %2, %3}, {%4, %5}, {%6}, "
      "{%0, %1, %2, %3};"
      : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
      : "r"(w_top), "r"(w_bottom), "r"(x));
}

__forceinline__ void add_half_step(unsigned w_top, unsigned w_bottom, unsigned x, int* sums) {
  asm("mma.sync.aligned.m8n8k16.row.col.s32.s8.s8.s32 {%0, %1}, {%4}, {%6}, {%0, %1};\n"
      "mma.sync.aligned.m8n8k16.row.col.s32.s8.s8.s32 {%2, %3}, {%5}, {%6}, {%2, %3};"
      : "+r"(sums[0]), "+r"(sums[1]), "+r"(sums[2]), "+r"(sums[3])
      : "r"(w_top), "r"(w_bottom), "r"(x));
}

// One warp's step for 16 columns and 8 rows. A lane's sums[j] is of column lane / 4 + j / 2 * 8 and
// row lane % 4 * 2 + j % 2.
template <class Element, class Sum>
__forceinline__ void add_step(uint4 w, unsigned x_low, unsigned x_high, Sum* sums) {
  if constexpr (kArchitecture < 80) {
    add_half_step(w.x, w.y, x_low, sums);
    add_half_step(w.z, w.w, x_high, sums);
  } else if constexpr (math::kSame<Element, math::Float16>) {
    TAEL_MMA("m16n8k16.row.col.f32.f16.f16.f32", "+f");
  } else if constexpr (math::kSame<Element, math::BFloat16>) {
    TAEL_MMA("m16n8k16.row.col.f32.bf16.bf16.f32", "+f");
  } else {
    TAEL_MMA("m16n8k32.row.col.s32.s8.s8.s32", "+r");
  }
}

#undef TAEL_MMA

// Where sums[j] of add_step belongs, if each further 4 are for the next 8 rows.
inline int row_of_sum(int j) { return j / 4 * 8 + lane() % 4 * 2 + j % 2; }
inline int column_of_sum(int j) { return j / 2 % 2 * 8 + lane() / 4; }

}  // namespace tael::gpu
