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

#if TAEL_HAS_VECTORS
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

// a < b ? a : b and a > b ? a : b, so b if either is NaN. That is what x86's instructions do.
#if HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_AVX2
template <class V>
HWY_INLINE V lesser(V a, V b) {
  return hn::Min(a, b);
}
template <class V>
HWY_INLINE V greater(V a, V b) {
  return hn::Max(a, b);
}
#else
template <class V>
HWY_INLINE V lesser(V a, V b) {
  return hn::IfThenElse(hn::Lt(a, b), a, b);
}
template <class V>
HWY_INLINE V greater(V a, V b) {
  return hn::IfThenElse(hn::Gt(a, b), a, b);
}
#endif

// As math::minimum. Where neither is less, the union of the bits is right for two zeros and for a
// NaN.
template <class V>
HWY_INLINE V minimum(V a, V b) {
  return hn::Or(lesser(b, a), lesser(a, b));
}
template <class V>
HWY_INLINE V maximum(V a, V b) {
  return hn::Neg(minimum(hn::Neg(a), hn::Neg(b)));
}

// Up to `count` floats, and then zeros. It reads no further.
HWY_INLINE Vector load_first(const float* x, int64_t count) {
  if (count >= kLanes) return hn::LoadU(kFloats, x);
#if HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_AVX2
  return hn::MaskedLoad(hn::FirstN(kFloats, count), kFloats, x);
#else
  HWY_ALIGN float lanes[kLanes] = {};
  for (int64_t i = 0; i < count; ++i) lanes[i] = x[i];
  return hn::Load(kFloats, lanes);
#endif
}

}  // namespace tael::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
