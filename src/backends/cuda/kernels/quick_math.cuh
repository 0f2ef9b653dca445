#pragma once

// Functions from the GPU's own instructions, for what follows a float16 or bfloat16 product, whose
// bits are bound to the GPU anyway. They are far more exact than float16.

#include "common.cuh"

namespace tael::gpu {

inline float quick_exp2(float x) {
  asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}

inline float quick_exp(float x) { return quick_exp2(x * 1.44269504F); }

inline float quick_sigmoid(float x) {
  float result;
  asm("rcp.approx.ftz.f32 %0, %1;" : "=f"(result) : "f"(1 + quick_exp(-x)));
  return result;
}

inline float quick_tanh(float x) { return __fmaf_rn(quick_sigmoid(2 * x), 2, -1); }

// Within 1e-6. The polynomial is a minimax fit of log2(1 - erf(x)) / x.
inline float quick_erf(float x) {
  const float size = math::abs(x) > 4 ? 4 : math::abs(x);
  const float exponent = size * math::polynomial(size, -1.627925F, -0.91816545F, -0.14969942F,
                                                 0.030896174F, -0.0036642721F, 0.00014204167F);
  return math::copy_sign(1 - quick_exp2(exponent), x);
}

}  // namespace tael::gpu
