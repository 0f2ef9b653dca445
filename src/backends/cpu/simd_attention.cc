// Highway compiles this file once for each instruction set. The loops over a block's lanes are
// plain ones, which the compiler vectorises.

#include "backends/cpu/simd_attention.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "backends/cpu/simd_targets.h"
#include "ops/sums.h"

// clang-format off
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/simd_attention.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>
#include "backends/cpu/simd_floats-inl.h"
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace tael::cpu::HWY_NAMESPACE {
namespace {

// math::exp for x that is 0 or less, with the same bits in fewer steps.
HWY_INLINE float exp_of_negative(float x) {
  const math::Exponential<float> e = math::exponential(x);
  const float result = (1 + e.excess) * math::power_of_two<float>(e.twos + 64) * 0x1p-64F;
  return math::select(x < -104, 0.0F, result);
}

// to[column][row] = from[row][column], in squares of four where they fit.
HWY_INLINE void copy_transposed(AttentionCall::Lines from, int64_t rows, int64_t columns, float* to,
                                int64_t to_stride) {
  using Four = float __attribute__((vector_size(16), aligned(4), may_alias));
  const int64_t whole_rows = rows & ~3;
  const int64_t whole_columns = columns & ~3;
  for (int64_t row = 0; row < whole_rows; row += 4) {
    for (int64_t column = 0; column < whole_columns; column += 4) {
      const auto line = [&](int i) HWY_ATTR {
        return *reinterpret_cast<const Four*>(from[row + i] + column);
      };
      const auto put = [&](int i, Four x) HWY_ATTR {
        *reinterpret_cast<Four*>(to + (column + i) * to_stride + row) = x;
      };
      const Four a = __builtin_shufflevector(line(0), line(1), 0, 4, 1, 5);
      const Four b = __builtin_shufflevector(line(2), line(3), 0, 4, 1, 5);
      const Four c = __builtin_shufflevector(line(0), line(1), 2, 6, 3, 7);
      const Four d = __builtin_shufflevector(line(2), line(3), 2, 6, 3, 7);
      put(0, __builtin_shufflevector(a, b, 0, 1, 4, 5));
      put(1, __builtin_shufflevector(a, b, 2, 3, 6, 7));
      put(2, __builtin_shufflevector(c, d, 0, 1, 4, 5));
      put(3, __builtin_shufflevector(c, d, 2, 3, 6, 7));
    }
  }
  for (int64_t row = 0; whole_columns < columns && row < whole_rows; ++row) {
    for (int64_t column = whole_columns; column < columns; ++column)
      to[column * to_stride + row] = from[row][column];
  }
  for (int64_t row = whole_rows; row < rows; ++row) {
    for (int64_t column = 0; column < columns; ++column)
      to[column * to_stride + row] = from[row][column];
  }
}

// Every matrix here has a line of kWidth floats, one for each query, for each key or column.
template <int kWidth>
class BlockAttention {
 public:
  BlockAttention(const AttentionShape& shape, int64_t run_length, const KeyList& list,
                 const QueryBlock& block, float* scratch)
      : shape_(shape),
        run_length_(run_length),
        list_(list),
        block_(block),
        queries_(scratch),
        results_(queries_ + shape.head_width * kWidth),
        weights_(results_ + shape.head_width * kWidth) {}

  HWY_INLINE void run() {
    const int64_t width = shape_.head_width;
    if (block_.count < kWidth) std::fill_n(queries_, width * kWidth, 0.0F);
    copy_transposed(block_.queries, block_.count, width, queries_, kWidth);
    multiply<kTileLines, false>(list_.keys, block_.first_key, block_.end_key, queries_, 0, width,
                                weights_);
    weigh();
    multiply<kTileLines, true>(list_.values, 0, width, weights_, block_.first_key, block_.end_key,
                               results_);
    if (shape_.band.is_bounded()) finish_band();
    if (std::countr_one(block_.wanted) >= block_.count)
      return copy_transposed({results_, kWidth}, width, block_.count, block_.results,
                             shape_.width());
    for (int64_t lane = 0; lane < block_.count; ++lane) {
      if ((block_.wanted >> lane & 1) == 0) continue;
      float* result = block_.results + lane * shape_.width();
      for (int64_t part = 0; part < width; ++part) result[part] = results_[part * kWidth + lane];
    }
  }

 private:
  static constexpr int kVectors = kWidth / kLanes;
  static constexpr int kTileLines = kVectors == 1 || kLanes == 16 ? 8 : 6;

  // out[line] = the sum over k from `first` to `end` of x[line][k] * y[k], or of x[k][line] * y[k]
  // if kTransposed. Runs begin at multiples of the run length.
  template <int kLines, bool kTransposed>
  HWY_INLINE void multiply(AttentionCall::Lines x, int64_t line, int64_t end_line, const float* y,
                           int64_t first, int64_t end, float* out) const {
    const int64_t first_stop =
        first < run_length_ ? run_length_ : (first / run_length_ + 1) * run_length_;
    const int64_t line_step = kTransposed ? 1 : x.stride;
    const int64_t k_step = kTransposed ? x.stride : 1;
    // Eight lines are better split evenly than as six and two.
    for (; line + kLines <= end_line && (kLines != 6 || end_line - line != 8); line += kLines) {
      const float* numbers = x.data + line * line_step + first * k_step;
      const float* lanes = y + first * kWidth;
      for (int64_t k = first, stop = first_stop; k < end; stop += run_length_) {
        const bool resumes = k != first;
        Vector sums[kLines * kVectors];
#pragma GCC unroll 16
        for (int i = 0; i < kLines * kVectors; ++i) sums[i] = hn::Zero(kFloats);
        const int64_t last = std::min(stop, end);
        do {
#pragma GCC unroll 16
          for (int i = 0; i < kLines * kVectors; ++i) {
            sums[i] = fused(hn::Set(kFloats, numbers[i / kVectors * line_step]),
                            hn::Load(kFloats, lanes + i % kVectors * kLanes), sums[i]);
          }
          numbers += k_step;
          lanes += kWidth;
        } while (++k < last);
#pragma GCC unroll 16
        for (int i = 0; i < kLines * kVectors; ++i) {
          float* total = out + line * kWidth + i * kLanes;
          hn::Store(resumes ? hn::Add(hn::Load(kFloats, total), sums[i]) : sums[i], kFloats, total);
        }
      }
    }
    if constexpr (kLines > 1) {
      if (line < end_line)
        multiply<(kLines > 4 ? 4 : kLines / 2), kTransposed>(x, line, end_line, y, first, end, out);
    }
  }

  HWY_INLINE bool in_band(int lane, int64_t key) const {
    const int32_t ahead = list_.positions[key] - block_.positions[lane];
    return (ahead <= static_cast<int32_t>(shape_.band.after)) &
           (-ahead <= static_cast<int32_t>(shape_.band.before));
  }

  // visit(lane) for each lane, where no lane reads what another writes.
  template <class Visit>
  static HWY_INLINE void for_lanes(Visit visit) {
#pragma GCC ivdep
#pragma GCC unroll 2
    for (int lane = 0; lane < kWidth; ++lane) visit(lane);
  }

  // Finishes the scores of a key that is outside some lane's band, or that has a score bias.
  HWY_INLINE void score_unevenly(int64_t key, float* scores) const {
    const auto scale = static_cast<float>(shape_.scale);
    const float inside = list_.biases[key];
    const bool skips = list_.outside_biases == nullptr;
    const float outside = skips ? 0 : list_.outside_biases[key];
    for_lanes([&](int lane) HWY_ATTR {
      scores[lane] = scores[lane] * scale + math::select(in_band(lane, key), inside, outside);
    });
    if (block_.score_biases[0] != nullptr) {
      const int32_t position = list_.positions[key];
      for_lanes([&](int lane) HWY_ATTR { scores[lane] += block_.score_biases[lane][position]; });
    }
    if (!skips) return;
    for_lanes([&](int lane) HWY_ATTR {
      scores[lane] = math::select(in_band(lane, key), scores[lane], -math::infinity<float>());
    });
  }

  // From the products to the weights, in place. The largest score may overlook a NaN, which
  // reaches every weight through the sum.
  HWY_INLINE void weigh() const {
    const int64_t first = block_.first_key;
    const int64_t end = block_.end_key;
    const auto scale = static_cast<float>(shape_.scale);
    const bool even = !shape_.band.is_bounded() && block_.score_biases[0] == nullptr;
    HWY_ALIGN float largest[kWidth];
    for_lanes([&](int lane) HWY_ATTR { largest[lane] = -math::infinity<float>(); });
    for (int64_t key = first; key < end; ++key) {
      float* scores = weights_ + key * kWidth;
      if (even ||
          (block_.score_biases[0] == nullptr && in_band(0, key) && in_band(kWidth - 1, key))) {
        const float bias = list_.biases[key];
        for_lanes([&](int lane) HWY_ATTR { scores[lane] = scores[lane] * scale + bias; });
      } else {
        score_unevenly(key, scores);
      }
      for (int lane = 0; lane < kWidth; lane += kLanes) {
        hn::Store(hn::Max(hn::Load(kFloats, scores + lane), hn::Load(kFloats, largest + lane)),
                  kFloats, largest + lane);
      }
    }
    for (float* scores = weights_ + first * kWidth; scores != weights_ + end * kWidth;
         scores += kWidth)
      for_lanes([&](int lane)
                    HWY_ATTR { scores[lane] = exp_of_negative(scores[lane] - largest[lane]); });

    for (int lane = 0; lane < kWidth; lane += kLanes) {
      const Vector sum = partial_sum<1>(weights_ + lane, 0);
      const auto kept = shape_.keyless == Keyless::AllKeysWithoutNan ? hn::Eq(sum, sum)
                                                                     : hn::FirstN(kFloats, kLanes);
      for (int64_t key = first; key < end; ++key) {
        float* weight = weights_ + key * kWidth + lane;
        hn::Store(hn::IfThenElseZero(kept, hn::Div(hn::Load(kFloats, weight), sum)), kFloats,
                  weight);
      }
    }
  }

  // The sum over the keys whose number is `residue` modulo kModulus, in interleaved_sum's order.
  template <int kModulus>
  HWY_INLINE Vector partial_sum(const float* weights, int64_t residue) const {
    if constexpr (kModulus < kPartialSums) {
      return hn::Add(partial_sum<2 * kModulus>(weights, residue),
                     partial_sum<2 * kModulus>(weights, residue + kModulus));
    } else {
      Vector sum = hn::Zero(kFloats);
      const int64_t first = block_.first_key;
#pragma GCC unroll 1
      for (int64_t key = first + ((residue - first) & (kModulus - 1)); key < block_.end_key;
           key += kModulus)
        sum = hn::Add(sum, hn::Load(kFloats, weights + key * kWidth));
      return sum;
    }
  }

  // A key outside a lane's band had the weight 0, which is as good as skipping it unless its value
  // is infinite or NaN. That leaves a NaN, and such a result is summed again without those keys.
  HWY_INLINE void finish_band() const {
    int32_t nans = 0;
    for (int64_t at = 0; at < shape_.head_width * kWidth; ++at) {
      results_[at] += 0.0F;
      nans |= static_cast<int32_t>(math::is_nan(results_[at]));
    }
    if (nans == 0 || list_.outside_biases != nullptr) return;
    for (int64_t at = 0; at < shape_.head_width * kWidth; ++at) {
      if (math::is_nan(results_[at]) && (block_.wanted >> at % kWidth & 1) != 0)
        results_[at] = mix_within_band(at / kWidth, static_cast<int>(at % kWidth));
    }
  }

  HWY_NOINLINE float mix_within_band(int64_t part, int lane) const {
    float total = 0;
    float sum = 0;
    for (int64_t key = block_.first_key; key < block_.end_key; ++key) {
      if (key % run_length_ == 0) total += std::exchange(sum, 0.0F);
      if (in_band(lane, key))
        sum = math::fma(weights_[key * kWidth + lane], list_.values[key][part], sum);
    }
    return total + sum;
  }

  const AttentionShape& shape_;
  const int64_t run_length_;
  const KeyList& list_;
  const QueryBlock& block_;
  float* const queries_;
  float* const results_;
  float* const weights_;
};

void attend_block(const AttentionShape& shape, int64_t run_length, const KeyList& list,
                  const QueryBlock& block, float* scratch) {
  if (block.count <= kLanes)
    BlockAttention<kLanes>(shape, run_length, list, block, scratch).run();
  else
    BlockAttention<2 * kLanes>(shape, run_length, list, block, scratch).run();
}

}  // namespace

const AttentionLoops kAttentionLoops{int64_t{2} * kLanes, attend_block};

}  // namespace tael::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tael::cpu {

const AttentionLoops& attention_loops(Isa isa) { return *TAEL_FOR_ISA(isa, kAttentionLoops); }

}  // namespace tael::cpu
#endif
