// Highway has none of these instructions, so the loops use intrinsics.

#include "backends/cpu/dot_product.h"

#ifdef __x86_64__
#include <immintrin.h>

#include "backends/cpu/amx_tiles.h"

// GCC 12 reports this inside its own intrinsics.
#pragma GCC diagnostic ignored "-Wuninitialized"
#endif

namespace tael::cpu {

#ifdef __x86_64__
namespace {

// NOLINTBEGIN(portability-simd-intrinsics)
#define TAEL_AVX512 __attribute__((target("avx512f,avx512bw,avx512dq,avx512vl,fma")))
#define TAEL_UNROLLED _Pragma("GCC unroll 8")

// What differs between the two precisions. Sums of either type are held as integers.
struct ByteSums {
  static constexpr int64_t kElementBytes = 1;

  // The instructions take unsigned levels, and this takes back the 128 that makes them so.
  TAEL_AVX512 static __m512i start(const NarrowPanel& p, int64_t column) {
    const __m512i excess = _mm512_slli_epi32(_mm512_loadu_si512(p.column_sums + column), 7);
    return _mm512_sub_epi32(_mm512_setzero_si512(), excess);
  }
  // GCC 12 copies the sums between registers when this is an intrinsic.
  TAEL_AVX512 static void add(__m512i& sums, __m512i x, __m512i weights) {
    asm("vpdpbusd %2, %1, %0" : "+v"(sums) : "v"(x), "v"(weights));
  }
  template <int kSums, int kRows, int kWeights>
  static void add_tile() {
    amx::add_byte_product<kSums, kRows, kWeights>();
  }
  TAEL_AVX512 static __m512 result(const NarrowPanel& p, __m512i sums, int64_t row,
                                   int64_t column) {
    return _mm512_fmadd_ps(_mm512_mul_ps(_mm512_cvtepi32_ps(sums), _mm512_set1_ps(p.steps[row])),
                           _mm512_loadu_ps(p.scales + column), _mm512_loadu_ps(p.bias + column));
  }
};

struct BfloatSums {
  static constexpr int64_t kElementBytes = 2;

  TAEL_AVX512 static __m512i start(const NarrowPanel& /*p*/, int64_t /*column*/) {
    return _mm512_setzero_si512();
  }
  TAEL_AVX512 static void add(__m512i& sums, __m512i x, __m512i weights) {
    asm("vdpbf16ps %2, %1, %0" : "+v"(sums) : "v"(x), "v"(weights));
  }
  template <int kSums, int kRows, int kWeights>
  static void add_tile() {
    amx::add_bfloat_product<kSums, kRows, kWeights>();
  }
  TAEL_AVX512 static __m512 result(const NarrowPanel& p, __m512i sums, int64_t /*row*/,
                                   int64_t column) {
    return _mm512_add_ps(_mm512_castsi512_ps(sums), _mm512_loadu_ps(p.bias + column));
  }
};

// Turns 16 finished sums into outputs.
template <class Sums>
[[gnu::always_inline]] TAEL_AVX512 inline void write_sums(const NarrowPanel& p, __m512i sums,
                                                          int64_t row, int64_t column) {
  __m512 y = Sums::result(p, sums, row, column);
  if (p.residual != nullptr)
    y = _mm512_add_ps(y, _mm512_loadu_ps(p.residual + row * p.residual_stride + column));
  if (p.relu) y = _mm512_maskz_mov_ps(_mm512_cmp_ps_mask(y, _mm512_setzero_ps(), _CMP_NLE_UQ), y);
  _mm512_storeu_ps(p.out + row * p.out_stride + column, y);
}

// `ahead` is fetched toward the cache meanwhile, `ahead_step` bytes further for each group.
template <class Sums, int kRows, int kVectors>
[[gnu::flatten]] TAEL_AVX512 void multiply_in_vectors(const NarrowPanel& p, int64_t row,
                                                      const int8_t* ahead, int64_t ahead_step) {
  __m512i sums[kRows][kVectors];
  TAEL_UNROLLED for (int v = 0; v < kVectors; ++v) {
    TAEL_UNROLLED for (int r = 0; r < kRows; ++r) sums[r][v] = Sums::start(p, v * 16);
  }
  const NarrowRows<kRows, Sums::kElementBytes> x(p, row);
  const int8_t* w = p.weights;
  for (int64_t segment = 0; segment * x.segment_bytes < p.groups * 4; ++segment) {
    int64_t at = x.segment_start(segment);
    for (const int64_t end = at + x.segment_bytes; at != end; at += 4, w += kVectors * 64) {
      if constexpr (kRows > 1) __builtin_prefetch(ahead += ahead_step, 0, 2);
      __m512i weights[kVectors];
      TAEL_UNROLLED for (int v = 0; v < kVectors; ++v) weights[v] = _mm512_loadu_si512(w + v * 64);
      TAEL_UNROLLED for (int r = 0; r < kRows; ++r) {
        const __m512i group = _mm512_set1_epi32(x.word(r, at));
        TAEL_UNROLLED for (int v = 0; v < kVectors; ++v) Sums::add(sums[r][v], group, weights[v]);
      }
    }
  }
  const NarrowPanel own = p;  // A copy, which the stores cannot alias.
  TAEL_UNROLLED for (int r = 0; r < kRows; ++r) {
    TAEL_UNROLLED for (int v = 0; v < kVectors; ++v)
        write_sums<Sums>(own, sums[r][v], row + r, v * 16);
  }
}

template <class Sums, int kVectors>
void multiply_rows_in_vectors(const NarrowPanel& p) {
  constexpr decltype(&multiply_in_vectors<Sums, 1, 1>) kTiles[] = {
      multiply_in_vectors<Sums, 1, kVectors>, multiply_in_vectors<Sums, 2, kVectors>,
      multiply_in_vectors<Sums, 3, kVectors>, multiply_in_vectors<Sums, 4, kVectors>,
      multiply_in_vectors<Sums, 5, kVectors>, multiply_in_vectors<Sums, 6, kVectors>};
  // The next panel lies just behind this one, and the tiles share out fetching it. They share the
  // rows evenly too, since a tile of one or two would wait on its few sums.
  const int64_t tiles = (p.rows + 5) / 6;
  const int64_t step = std::min<int64_t>(64, (kVectors * 64 + tiles - 1) / tiles);
  const int8_t* ahead = p.weights + p.groups * kVectors * 64;
  const int64_t least = p.rows / tiles;
  const int64_t taller = p.rows % tiles;
  for (int64_t tile = 0, row = 0; tile < tiles; ++tile, ahead += step * p.groups) {
    const int64_t rows = least + (tile < taller ? 1 : 0);
    kTiles[rows - 1](p, row, ahead, step);
    row += rows;
  }
}

template <class Sums>
void multiply_panel_in_vectors(const NarrowPanel& p) {
  switch (p.width / kPanelStep) {
    case 1: return multiply_rows_in_vectors<Sums, 1>(p);
    case 2: return multiply_rows_in_vectors<Sums, 2>(p);
    case 3: return multiply_rows_in_vectors<Sums, 3>(p);
    default: return multiply_rows_in_vectors<Sums, 4>(p);
  }
}

// A panel on AMX, in blocks of 32 rows and 32 columns. Tiles 0 to 3 hold a block's sums, 4 and 5
// its rows, and 6 and 7 its weights. While the tiles multiply one block, the vector units write out
// the one before it.
template <class Sums>
class TileProduct {
 public:
  explicit TileProduct(const NarrowPanel& panel)
      : p_(panel),
        steps_((p_.groups + kGroupsInTile - 1) / kGroupsInTile),
        step_bytes_(kGroupsInTile * p_.width * 4),
        rows_in_step_((kSide + steps_ - 1) / steps_),
        ahead_(p_.weights + steps_ * step_bytes_) {
    const int64_t blocks = (p_.rows + kSide - 1) / kSide * ((p_.width + kSide - 1) / kSide);
    lines_ahead_ = (step_bytes_ / 64 + blocks - 1) / blocks;
  }

  [[gnu::flatten]] TAEL_AVX512 void run() {
    const amx::Tiles in_use;
    for (int64_t row = 0; row < p_.rows; row += kSide) {
      for (int64_t column = 0; column < p_.width; column += kSide) {
        const bool is_wide = p_.width - column > 16;
        if (p_.rows - row > 16)
          is_wide ? multiply<true, true>(row, column) : multiply<true, false>(row, column);
        else
          is_wide ? multiply<false, true>(row, column) : multiply<false, false>(row, column);
      }
    }
    write_rows(kSide);
  }

 private:
  static constexpr int64_t kSide = 32;

  template <bool kTall, bool kWide>
  TAEL_AVX512 void multiply(int64_t row, int64_t column) {
    const std::byte* x = p_.x + row * p_.x_stride;
    const int8_t* w = p_.weights + column * 4;
    amx::clear<0>();
    if constexpr (kWide) amx::clear<1>();
    if constexpr (kTall) amx::clear<2>();
    if constexpr (kTall && kWide) amx::clear<3>();
    for (int64_t step = 0; step < steps_; ++step, x += 64, w += step_bytes_) {
      amx::load<4>(x, p_.x_stride);
      amx::load<6>(w, p_.width * 4);
      Sums::template add_tile<0, 4, 6>();
      if constexpr (kWide) {
        amx::load<7>(w + 64, p_.width * 4);
        Sums::template add_tile<1, 4, 7>();
      }
      if constexpr (kTall) {
        amx::load<5>(x + 16 * p_.x_stride, p_.x_stride);
        Sums::template add_tile<2, 5, 6>();
      }
      if constexpr (kTall && kWide) Sums::template add_tile<3, 5, 7>();
      for (int64_t line = 0; line < lines_ahead_; ++line, ahead_ += 64)
        __builtin_prefetch(ahead_, 0, 2);
      write_rows(rows_in_step_);
    }
    amx::store<0>(&sums_[0][0], sizeof sums_[0]);
    if constexpr (kWide) amx::store<1>(&sums_[0][16], sizeof sums_[0]);
    if constexpr (kTall) amx::store<2>(&sums_[16][0], sizeof sums_[0]);
    if constexpr (kTall && kWide) amx::store<3>(&sums_[16][16], sizeof sums_[0]);
    stored_ = {row, std::min(row + kSide, p_.rows), column, kWide};
  }

  // Writes out up to so many more rows of the stored block.
  TAEL_AVX512 void write_rows(int64_t count) {
    const NarrowPanel p = p_;  // Copies, which the stores cannot alias.
    const Block block = stored_;
    stored_.row = std::min(block.row + count, block.end_row);
    for (int64_t row = block.row, end = stored_.row; row < end; ++row) {
      TAEL_UNROLLED for (int64_t at = 0; at < kSide; at += 16) {
        if (at > 0 && !block.is_wide) break;
        const __m512i sums = _mm512_add_epi32(_mm512_load_si512(&sums_[row % kSide][at]),
                                              Sums::start(p, block.column + at));
        write_sums<Sums>(p, sums, row, block.column + at);
      }
    }
  }

  // What is still to be written of the block whose sums are stored.
  struct Block {
    int64_t row = 0;
    int64_t end_row = 0;
    int64_t column = 0;
    bool is_wide = false;
  };

  const NarrowPanel p_;
  int64_t steps_;
  int64_t step_bytes_;  // Of weights.
  int64_t rows_in_step_;
  const int8_t* ahead_;  // In the next panel, which lies just behind this one.
  int64_t lines_ahead_;
  Block stored_;
  alignas(64) int32_t sums_[kSide][kSide];
};

__attribute__((target("avx512f,avx512bw,avx512bf16"))) void round_to_bfloat(const float* x,
                                                                            int64_t count,
                                                                            std::byte* rounded) {
  for (int64_t at = 0; at < count; at += 32) {
    const uint32_t inside = count - at >= 32 ? ~0U : (1U << (count - at)) - 1;
    const __m512bh both = _mm512_cvtne2ps_pbh(_mm512_maskz_loadu_ps(inside >> 16, x + at + 16),
                                              _mm512_maskz_loadu_ps(inside, x + at));
    std::memcpy(rounded + 2 * at, &both, sizeof both);
  }
}
// NOLINTEND(portability-simd-intrinsics)

constexpr BfloatOps kVectorBfloats{"AVX-512 BF16", true, round_to_bfloat,
                                   multiply_panel_in_vectors<BfloatSums>};
constexpr BfloatOps kTileBfloats{"AMX", false, round_to_bfloat, [](const NarrowPanel& panel) {
                                   TileProduct<BfloatSums>(panel).run();
                                 }};

}  // namespace

void multiply_bytes_vnni(const NarrowPanel& panel) { multiply_panel_in_vectors<ByteSums>(panel); }

void multiply_bytes_amx(const NarrowPanel& panel) {
  // A tile cannot read windows in place, and a few rows or groups would leave most of one empty.
  if (panel.windows != nullptr || panel.rows < 4 || panel.rows * panel.groups < 256)
    return multiply_bytes_vnni(panel);
  TileProduct<ByteSums>(panel).run();
}
#endif

const BfloatOps* bfloat_ops([[maybe_unused]] Isa isa) {
#ifdef __x86_64__
  if (isa.has(Feature::Amx)) return &kTileBfloats;
  if (isa.has(Feature::Bfloat16)) return &kVectorBfloats;
#endif
  return nullptr;
}

}  // namespace tael::cpu
