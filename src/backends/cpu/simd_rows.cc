// Highway compiles this file once for each instruction set.

#include "backends/cpu/simd_rows.h"

#include <algorithm>
#include <utility>

#include "backends/cpu/simd_targets.h"
#include "ops/sums.h"

// clang-format off
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/simd_rows.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>
#include "backends/cpu/simd_floats-inl.h"
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace tael::cpu::HWY_NAMESPACE {
namespace {

// Rows go through the stages in blocks that stay in the L1 cache.
constexpr int64_t kMostBlockRows = 64;
constexpr int64_t kBlockFloats = 2048;

// The ways of combining, each with the value that changes nothing. A partial sum starts at +0 and
// so is never -0.
struct Adding {
  static float neutral() { return 0; }
  template <class V>
  static HWY_INLINE V combine(V a, V b) {
    return hn::Add(a, b);
  }
};
struct Multiplying {
  static float neutral() { return 1; }
  template <class V>
  static HWY_INLINE V combine(V a, V b) {
    return hn::Mul(a, b);
  }
};
struct Largest {
  static float neutral() { return -math::infinity<float>(); }
  template <class V>
  static HWY_INLINE V combine(V a, V b) {
    return maximum(a, b);
  }
};
struct Smallest {
  static float neutral() { return math::infinity<float>(); }
  template <class V>
  static HWY_INLINE V combine(V a, V b) {
    return minimum(a, b);
  }
};
// For a softmax, which gives NaN throughout a row that has one, and the same for either zero.
struct RoughlyLargest : Largest {
  template <class V>
  static HWY_INLINE V combine(V a, V b) {
    return hn::Max(a, b);
  }
};

template <class Way, class D>
HWY_INLINE float fold_lanes(D /*d*/, hn::Vec<D> v) {
#if TAEL_HAS_VECTORS
  if constexpr (hn::MaxLanes(D()) == 4) {
    v = Way::combine(v, hn::Shuffle1032(v));
    return hn::GetLane(Way::combine(v, hn::Shuffle0321(v)));
  } else {
    const hn::Half<D> half;
    return fold_lanes<Way>(half, Way::combine(hn::LowerHalf(half, v), hn::UpperHalf(half, v)));
  }
#else
  return hn::GetLane(v);
#endif
}

// The second half into the first, until one is left.
template <class Way, int kCount>
HWY_INLINE Vector fold_vectors(Vector* partial) {
  if constexpr (kCount == 1) {
    return partial[0];
  } else {
    for (int i = 0; i < kCount / 2; ++i)
      partial[i] = Way::combine(partial[i], partial[i + kCount / 2]);
    return fold_vectors<Way, kCount / 2>(partial);
  }
}

// results[r] is the terms of row r, term(vector, r), combined in the order of interleaved_sum.
template <class Way, class Term>
HWY_INLINE void fold_rows(Rows rows, float* results, Term term) {
  constexpr int kVectors = kPartialSums / kLanes;
  const int64_t whole = rows.count / kPartialSums * kPartialSums;
  const int64_t last_vectors = (rows.count - whole) / kLanes;
  const int64_t odd = rows.count % kLanes;
  const auto is_inside = hn::FirstN(kFloats, odd);
  const Vector neutral = hn::Set(kFloats, Way::neutral());
  for (int64_t row = 0; row < rows.rows; ++row) {
    const float* x = rows.x + row * rows.count;
    Vector partial[kVectors];
    for (int i = 0; i < kVectors; ++i) partial[i] = neutral;
    for (const float* end = x + whole; x != end; x += kPartialSums) {
      for (int i = 0; i < kVectors; ++i)
        partial[i] = Way::combine(partial[i], term(hn::LoadU(kFloats, x + i * kLanes), row));
    }
    Vector last = neutral;
    if (odd > 0) {
      last = load_first(x + last_vectors * kLanes, odd);
      last = hn::IfThenElse(is_inside, term(last, row), neutral);
    }
    // Indices that are known when compiling keep the partial sums in registers.
    [&]<int... kIndex>(std::integer_sequence<int, kIndex...>) HWY_ATTR {
      ((partial[kIndex] =
            Way::combine(partial[kIndex], kIndex < last_vectors
                                              ? term(hn::LoadU(kFloats, x + kIndex * kLanes), row)
                                          : kIndex == last_vectors ? last
                                                                   : neutral)),
       ...);
    }(std::make_integer_sequence<int, kVectors>());
    results[row] = fold_lanes<Way>(kFloats, fold_vectors<Way, kVectors>(partial));
  }
}

template <class Way>
void fold_plain_rows(Rows rows, float* results) {
  fold_rows<Way>(rows, results, [](Vector x, int64_t) HWY_ATTR { return x; });
}

// Calls visit(d) with the widest vector that `count` floats fill.
template <class D, class Visit>
HWY_INLINE void with_vector_for(D d, int64_t count, Visit visit) {
  if constexpr (hn::MaxLanes(D()) > 1) {
    constexpr size_t kNarrower = hn::MaxLanes(D()) > 4 ? hn::MaxLanes(D()) / 2 : 1;
    if (count < static_cast<int64_t>(hn::MaxLanes(D())))
      return with_vector_for(hn::CappedTag<float, kNarrower>(), count, visit);
  }
  visit(d);
}

// y = value(d, x, row, column), where y may be x. A row's last vector overlaps the one before it.
template <class Value>
HWY_INLINE void map_rows(Rows rows, float* y, Value value) {
  with_vector_for(kFloats, rows.count, [&](auto d) HWY_ATTR {
    const auto lanes = static_cast<int64_t>(hn::Lanes(d));
    const int64_t last = rows.count - lanes;
    for (int64_t row = 0; row < rows.rows; ++row, y += rows.count) {
      const float* x = rows.x + row * rows.count;
      const auto end = value(d, hn::LoadU(d, x + last), row, last);
      for (int64_t at = 0; at < last; at += lanes)
        hn::StoreU(value(d, hn::LoadU(d, x + at), row, at), d, y + at);
      hn::StoreU(end, d, y + last);
    }
  });
}

template <class Way, int kVectors, class D>
HWY_INLINE void fold_some_columns(D d, Rows rows, int64_t at, float* results) {
  hn::Vec<D> totals[kVectors];
  for (auto& total : totals) total = hn::Set(d, Way::neutral());
  for (int64_t row = 0; row < rows.rows; ++row) {
    for (int i = 0; i < kVectors; ++i) {
      totals[i] =
          Way::combine(totals[i], hn::LoadU(d, rows.x + row * rows.count + at + i * hn::Lanes(d)));
    }
  }
  for (int i = 0; i < kVectors; ++i) hn::StoreU(totals[i], d, results + at + i * hn::Lanes(d));
}

template <class Way>
void fold_columns(Rows rows, float* results) {
  with_vector_for(kFloats, rows.count, [&](auto d) HWY_ATTR {
    const auto lanes = static_cast<int64_t>(hn::Lanes(d));
    int64_t at = 0;
    for (; at + 8 * lanes <= rows.count; at += 8 * lanes)
      fold_some_columns<Way, 8>(d, rows, at, results);
    for (; at + 2 * lanes <= rows.count; at += 2 * lanes)
      fold_some_columns<Way, 2>(d, rows, at, results);
    for (; at < rows.count; at += lanes)
      fold_some_columns<Way, 1>(d, rows, std::min(at, rows.count - lanes), results);
  });
}

template <class Way>
void accumulate(Rows rows, float* y) {
  with_vector_for(kFloats, rows.count, [&](auto d) HWY_ATTR {
    const auto lanes = static_cast<int64_t>(hn::Lanes(d));
    for (int64_t start = 0; start < rows.rows * rows.count; start += rows.count) {
      for (int64_t column = 0; column < rows.count; column += lanes) {
        const int64_t at = start + std::min(column, rows.count - lanes);
        const auto before =
            start == 0 ? hn::Set(d, Way::neutral()) : hn::LoadU(d, y + at - rows.count);
        hn::StoreU(Way::combine(before, hn::LoadU(d, rows.x + at)), d, y + at);
      }
    }
  });
}

void accumulate_columns(Rows rows, Reduction reduction, float* y) {
  reduction == Reduction::Sum ? accumulate<Adding>(rows, y) : accumulate<Multiplying>(rows, y);
}

void divide_all(float* values, int64_t count, int64_t divisor) {
  for (int64_t i = 0; i < count; ++i) values[i] /= static_cast<float>(divisor);
}

void reduce_each(Rows rows, Reduction reduction, float* results) {
  if (reduction == Reduction::Max) {
    // A maximum is the minimum between negations, and here each element is negated only once.
    fold_rows<Smallest>(rows, results, [](Vector x, int64_t) HWY_ATTR { return hn::Neg(x); });
    for (int64_t row = 0; row < rows.rows; ++row) results[row] = -results[row];
    return;
  }
  if (reduction == Reduction::Min) return fold_plain_rows<Smallest>(rows, results);
  fold_plain_rows<Adding>(rows, results);
  if (reduction == Reduction::Mean) divide_all(results, rows.rows, rows.count);
}

void reduce_columns(Rows rows, Reduction reduction, float* results) {
  if (reduction == Reduction::Max) return fold_columns<Largest>(rows, results);
  if (reduction == Reduction::Min) return fold_columns<Smallest>(rows, results);
  if (reduction == Reduction::Product) return fold_columns<Multiplying>(rows, results);
  fold_columns<Adding>(rows, results);
  if (reduction == Reduction::Mean) divide_all(results, rows.count, rows.rows);
}

// Calls visit(block, its part of y).
template <class Visit>
HWY_INLINE void for_each_block(Rows rows, float* y, Visit visit) {
  if (rows.count == 0) return;
  const int64_t most = std::clamp<int64_t>(kBlockFloats / rows.count, 1, kMostBlockRows);
  for (int64_t row = 0; row < rows.rows; row += most) {
    visit(Rows{rows.x + row * rows.count, std::min(most, rows.rows - row), rows.count},
          y + row * rows.count);
  }
}

void softmax(Rows all, float* results) {
  for_each_block(all, results, [](Rows rows, float* y) HWY_ATTR {
    float each[kMostBlockRows];
    fold_plain_rows<RoughlyLargest>(rows, each);
    map_rows(rows, y, [&](auto d, auto x, int64_t row, int64_t) HWY_ATTR {
      return hn::Sub(x, hn::Set(d, each[row]));
    });
    for (int64_t i = 0; i < rows.rows * rows.count; ++i) y[i] = math::exp(y[i]);
    rows.x = y;
    fold_plain_rows<Adding>(rows, each);
    map_rows(rows, y, [&](auto d, auto x, int64_t row, int64_t) HWY_ATTR {
      return hn::Div(x, hn::Set(d, each[row]));
    });
  });
}

void layer_norm(Rows all, const float* scale, const float* shift, float epsilon, float* results) {
  for_each_block(all, results, [=](Rows rows, float* y) HWY_ATTR {
    float means[kMostBlockRows];
    float factors[kMostBlockRows];
    reduce_each(rows, Reduction::Mean, means);
    fold_rows<Adding>(rows, factors, [&](Vector x, int64_t row) HWY_ATTR {
      const Vector centred = hn::Sub(x, hn::Set(kFloats, means[row]));
      return hn::Mul(centred, centred);
    });
    for (int64_t row = 0; row < rows.rows; ++row)
      factors[row] = 1 / math::sqrt(factors[row] / static_cast<float>(rows.count) + epsilon);
    map_rows(rows, y, [&](auto d, auto x, int64_t row, int64_t at) HWY_ATTR {
      const auto standard = hn::Mul(hn::Sub(x, hn::Set(d, means[row])), hn::Set(d, factors[row]));
      return hn::Add(hn::Mul(standard, hn::LoadU(d, scale + at)), hn::LoadU(d, shift + at));
    });
  });
}

}  // namespace

const RowOps kRowOps{reduce_each, reduce_columns, accumulate_columns, softmax, layer_norm};

}  // namespace tael::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tael::cpu {

const RowOps& row_ops(Isa isa) { return *TAEL_FOR_ISA(isa, kRowOps); }

}  // namespace tael::cpu
#endif
