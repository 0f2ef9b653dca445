// The vector of floats for the instruction set that Highway is compiling for, and the operations on
// it that must have the bits of ops/scalar_math.h. Include it after <hwy/highway.h>.
// The guard is Highway's, which lets it in once for each set.
#if defined(TAEL_CPU_SIMD_FLOATS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef TAEL_CPU_SIMD_FLOATS_INL_H
#undef TAEL_CPU_SIMD_FLOATS_INL_H
#else
#define TAEL_CPU_SIMD_FLOATS_INL_H
#endif

HWY_BEFORE_NAMESPACE();
namespace tael::cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

#if HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_AVX2
using Floats = hn::ScalableTag<float>;

template <class V>
HWY_INLINE V fused(V a, V b, V c) {
  return hn::MulAdd(a, b, c);
}
#else
// Highway's portable MulAdd rounds twice.
using Floats = hn::CappedTag<float, 1>;

template <class V>
HWY_INLINE V fused(V a, V b, V c) {
  return hn::Set(Floats(), __builtin_fmaf(hn::GetLane(a), hn::GetLane(b), hn::GetLane(c)));
}
#endif

using Vector = hn::Vec<Floats>;
inline constexpr Floats kFloats;
inline constexpr int kLanes = static_cast<int>(hn::MaxLanes(kFloats));

// As math::maximum. Where neither is less, the union of the negated bits is right for two zeros and
// for a NaN.
template <class V>
HWY_INLINE V maximum(V a, V b) {
  a = hn::Neg(a);
  b = hn::Neg(b);
#if HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_AVX2
  return hn::Neg(hn::Or(hn::Min(b, a), hn::Min(a, b)));  // x86 gives the second unless less.
#else
  return hn::Neg(hn::Or(hn::IfThenElse(hn::Lt(b, a), b, a), hn::IfThenElse(hn::Lt(a, b), a, b)));
#endif
}

}  // namespace tael::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
