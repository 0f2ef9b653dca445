#pragma once

// Attention in float16 or bfloat16, on the tensor cores. A warp takes 16 queries. The visible keys
// go by in blocks of 64, each of which rescales the sums so far, so padding changes no bit.

#include "attention_keys.cuh"
#include "linear.cuh"
#include "tensor_cores.cuh"

namespace tael::gpu {

// Every head of every operand starts on a multiple of 16 bytes, and kWidth is a multiple of 8.
template <class Element, int kHeads, int kWidth>
class AttentionByCores : public AttentionOverTiles<AttentionByCores<Element, kHeads, kWidth>,
                                                   Element, kHeads, kWidth> {
  using Base = AttentionOverTiles<AttentionByCores, Element, kHeads, kWidth>;
  friend Base;

 public:
  using Base::Base;

 private:
  using Base::column_, Base::keys_, Base::queries_, Base::scale_, Base::values_;

  static constexpr int kQueries = kThreads / kWarpSize * 16;
  static constexpr int kBlockKeys = 64;
  static constexpr int kSteps = ceil_div(kWidth, 16);
  static constexpr int kUnits = 2 * kSteps;

  using Head = uint4[kUnits + 1];  // An odd length keeps 8 of them in different banks.

  struct Shared {
    Head queries[kQueries];
    Head keys[kThreads];
    Head values[kThreads];
    VisibleKeys visible;
  };

  // A lane has two queries, 8 apart, and its share of each one's sums: see add_step.
  struct Mixture {
    float largest[2] = {-math::infinity<float>(), -math::infinity<float>()};
    float total[2] = {};
    float sums[kUnits][4] = {};
  };

  // Over the four lanes that share a query.
  template <class Combine>
  static __forceinline__ float fold_quad(float value, const Combine& combine) {
    value = combine(value, __shfl_xor_sync(0xFFFFFFFF, value, 1));
    return combine(value, __shfl_xor_sync(0xFFFFFFFF, value, 2));
  }

  // Starts copying this head of token(0) to token(count - 1), with zeros up to a multiple of 16.
  template <class Token>
  __forceinline__ void fetch(Operand<Element> from, int count, const Token& token, Head* to) const {
    for_each_element(this_block(), ceil_div(count, 16) * 16 * kUnits, [&](unsigned i) {
      const int line = i / kUnits;
      const int unit = i % kUnits;
      const Element* const head = from.data + token(min(line, count - 1)) * from.stride + column_;
      start_copy(&to[line][unit], reinterpret_cast<const uint4*>(head) + min(unit, kWidth / 8 - 1),
                 line < count && unit < kWidth / 8);
    });
  }

  // Takes the span's keys from `first` on, of which `count` are left.
  __forceinline__ void add_block(int first, int count, Mixture& mixture) const {
    float scores[kBlockKeys / 8][4] = {};
    unrolled<kSteps>([&](int step) {
      const uint4 queries =
          load_matrices(&shared_.queries[16 * warp() + lane() % 16][2 * step + lane() / 16]);
      unrolled<kBlockKeys / 16>([&](int group) {
        if (16 * group >= count) return;
        const uint4 keys = load_matrices(&shared_.keys[first + 16 * group + lane() / 16 * 8 +
                                                       lane() % 8][2 * step + lane() / 8 % 2]);
        add_step<Element>(queries, keys.x, keys.y, scores[2 * group]);
        add_step<Element>(queries, keys.z, keys.w, scores[2 * group + 1]);
      });
    });

    unrolled<2>([&](int q) {
      const auto each_score = [&](const auto& visit) {
        unrolled<kBlockKeys / 4>([&](int i) {
          visit(i / 2 * 8 + lane() % 4 * 2 + i % 2, scores[i / 2][2 * q + i % 2]);
        });
      };
      float largest = mixture.largest[q];
      each_score([&](int key, float& score) {
        score = key < count ? __fmaf_rn(score, scale_, shared_.visible.biases[first + key])
                            : -math::infinity<float>();
        largest = fmaxf(largest, score);
      });
      largest = fold_quad(largest, [](float a, float b) { return fmaxf(a, b); });

      const float shrink = quick_exp(mixture.largest[q] - largest);
      mixture.largest[q] = largest;
      mixture.total[q] *= shrink;
      unrolled<2 * kUnits>([&](int i) { mixture.sums[i / 2][2 * q + i % 2] *= shrink; });
      each_score(
          [&](int, float& score) { mixture.total[q] += score = quick_exp(score - largest); });
    });

    unrolled<kBlockKeys / 16>([&](int group) {
      if (16 * group >= count) return;
      const float* const low = scores[2 * group];
      const float* const high = scores[2 * group + 1];
      const uint4 weights{
          narrow_pair<Element>(low[0], low[1]), narrow_pair<Element>(low[2], low[3]),
          narrow_pair<Element>(high[0], high[1]), narrow_pair<Element>(high[2], high[3])};
      unrolled<kSteps>([&](int step) {
        const uint4 values = load_transposed_matrices(
            &shared_.values[first + 16 * group + lane() % 16][2 * step + lane() / 16]);
        add_step<Element>(weights, values.x, values.y, mixture.sums[2 * step]);
        add_step<Element>(weights, values.z, values.w, mixture.sums[2 * step + 1]);
      });
    });
  }

  template <class Bias, class Put>
  __forceinline__ void attend(TokenRange queries, TokenRange keys, const Bias& bias,
                              const Put& put) const {
    __syncthreads();
    fetch(queries_, queries.count, [&](int j) { return queries.first + j; }, shared_.queries);

    Mixture mixture;
    VisibleKeys::Cursor cursor;
    do {
      const int count = shared_.visible.list_next(keys, bias, cursor);
      const auto key = [&](int j) { return keys.first + shared_.visible.places[j]; };
      fetch(keys_, count, key, shared_.keys);
      fetch(values_, count, key, shared_.values);
      commit_copies();
      await_copies<0>();
      __syncthreads();
#pragma unroll 1
      for (int first = 0; first < count && 16 * warp() < queries.count; first += kBlockKeys)
        add_block(first, count - first, mixture);
    } while (!cursor.is_at_end(keys));

    unrolled<2>([&](int q) {
      const float total = fold_quad(mixture.total[q], [](float a, float b) { return a + b; });
      const float factor = total == 0 ? 0 : 1 / total;  // With no key, zeros.
      const Index query = 16 * warp() + 8 * q + lane() / 4;
      if (query >= queries.count) return;
      const Index first = (queries.first + query) * (kHeads * kWidth) + column_ + lane() % 4 * 2;
      unrolled<kWidth / 8>([&](int unit) {
        const float* const pair = mixture.sums[unit] + 2 * q;
        put(first + 8 * unit, Pack<float, 2>{pair[0] * factor, pair[1] * factor});
      });
    });
  }

  Shared& shared_ = *static_cast<Shared*>(Base::scratch_);
};

}  // namespace tael::gpu
