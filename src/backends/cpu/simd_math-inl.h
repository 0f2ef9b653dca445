// The busiest functions of ops/scalar_math.h for float32, with the same bits in about half the
// time: clamps are minima and maxima, and several vectors go through each stage together, so that
// none waits on its own long chain. Include it after simd_floats-inl.h, for a set that has vectors.
#if defined(TAEL_CPU_SIMD_MATH_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef TAEL_CPU_SIMD_MATH_INL_H
#undef TAEL_CPU_SIMD_MATH_INL_H
#else
#define TAEL_CPU_SIMD_MATH_INL_H
#endif

HWY_BEFORE_NAMESPACE();
namespace tael::cpu::HWY_NAMESPACE {

// kCount vectors, with arithmetic on all of them. A number stands for itself in every lane.
template <int kCount>
struct Vectors {
  Vector parts[kCount];

  Vectors() = default;
  HWY_INLINE Vectors(float number) {
    for (Vector& part : parts) part = hn::Set(kFloats, number);
  }

  template <class Function, class... Operands>
  static HWY_INLINE Vectors each(Function function, const Operands&... operands) {
    Vectors result;
#pragma GCC unroll 4
    for (int i = 0; i < kCount; ++i) result.parts[i] = function(operands.parts[i]...);
    return result;
  }

#define TAEL_EACH(name, function)                                                            \
  template <class... Rest>                                                                   \
  HWY_INLINE Vectors name(const Rest&... rest) const {                                       \
    return each([](auto... v) HWY_ATTR { return function(v...); }, *this, Vectors(rest)...); \
  }
  TAEL_EACH(plus, hn::Add)
  TAEL_EACH(minus, hn::Sub)
  TAEL_EACH(times, hn::Mul)
  TAEL_EACH(over, hn::Div)
  TAEL_EACH(times_plus, hn::MulAdd)
  TAEL_EACH(abs, hn::Abs)
  TAEL_EACH(negated, hn::Neg)
  TAEL_EACH(with_sign_of, hn::CopySign)
#undef TAEL_EACH

  // A NaN stays.
  HWY_INLINE Vectors at_most(float bound) const {
    return each([=](Vector x) HWY_ATTR { return lesser(hn::Set(kFloats, bound), x); }, *this);
  }
  HWY_INLINE Vectors at_least(float bound) const {
    return each([=](Vector x) HWY_ATTR { return greater(hn::Set(kFloats, bound), x); }, *this);
  }

  template <class... Rest>
  HWY_INLINE Vectors polynomial(float first, Rest... rest) const {
    if constexpr (sizeof...(rest) == 0)
      return first;
    else
      return polynomial(rest...).times_plus(*this, first);
  }
};

// As math::exponential: exp(x) = 2^twos * (1 + excess).
template <class V>
struct VectorExponential {
  V shifted;
  V excess;

  HWY_INLINE explicit VectorExponential(const V& x)
      : shifted(x.times_plus(math::kLog2E<float>, math::kRounder<float>)) {
    const V twos = shifted.minus(math::kRounder<float>);
    const V r = twos.times_plus(-math::kLn2Rest<float>, twos.times_plus(-math::kLn2<float>, x));
    excess = r.times(r).times_plus(r.polynomial(TAEL_EXP_TAIL), r);
  }

  // 2^(twos + more), which must be a normal number. The shift drops the rounder's own bits.
  HWY_INLINE V power(int more) const {
    const auto scale = [=](Vector number) HWY_ATTR {
      const hn::RebindToSigned<Floats> words;
      const auto biased = hn::Add(hn::BitCast(words, number), hn::Set(words, 127 + more));
      return hn::BitCast(kFloats, hn::ShiftLeft<23>(biased));
    };
    return V::each(scale, shifted);
  }
};

// Beside the 1 that is added to it, the exponential need not reach the denormals.
struct VectorSigmoid {
  template <class V>
  static HWY_INLINE V of(const V& x) {
    const VectorExponential<V> e(x.negated().at_least(-80).at_most(89));
    return V(1).over(e.excess.times_plus(2.0F, 2.0F).times_plus(e.power(-1), 1.0F));
  }
};

struct VectorErf {
  template <class V>
  static HWY_INLINE V of(const V& x) {
    const V size = x.abs();
    const VectorExponential<V> e(size.at_most(4).minus(1.0F).polynomial(TAEL_ERF_FAR));
    const V scale = e.power(0);
    const V far = scale.times_plus(e.excess, scale.minus(1.0F));
    const V near = size.times_plus(x.times(x).polynomial(TAEL_ERF_NEAR), size);
    const auto choose = [](Vector by, Vector below_one, Vector otherwise) HWY_ATTR {
      return hn::IfThenElse(hn::Lt(by, hn::Set(kFloats, 1)), below_one, otherwise);
    };
    return V::each(choose, size, near, far).with_sign_of(x);
  }
};

template <class Function, int kCount>
HWY_INLINE void apply_to_vectors(const float* x, float* y) {
  Vectors<kCount> values;
  for (int i = 0; i < kCount; ++i) values.parts[i] = hn::LoadU(kFloats, x + i * kLanes);
  values = Function::of(values);
  for (int i = 0; i < kCount; ++i) hn::StoreU(values.parts[i], kFloats, y + i * kLanes);
}

// y = Function::of(x), for at least kLanes elements. The last vector overlaps the one before it.
template <class Function>
__attribute__((flatten)) void apply_to_line(const float* x, float* y, int64_t count) {
  constexpr int kTogether = kLanes == 16 ? 4 : 2;  // As many as the registers hold.
  int64_t at = 0;
  for (; at + kTogether * kLanes <= count; at += kTogether * kLanes)
    apply_to_vectors<Function, kTogether>(x + at, y + at);
  for (; at < count; at += kLanes) {
    const int64_t first = std::min(at, count - kLanes);
    apply_to_vectors<Function, 1>(x + first, y + first);
  }
}

}  // namespace tael::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
