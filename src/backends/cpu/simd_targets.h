#pragma once

// Include before any Highway header. Only these of its targets are compiled: those between the
// portable one and AVX2 have no fused multiply-add, so they could not give our bits. Every 64-bit
// Arm processor has NEON, which there takes the portable one's place.
#ifdef __aarch64__
#define HWY_DISABLED_TARGETS (~(HWY_NEON | HWY_EMU128 | HWY_SCALAR))
#define HWY_COMPILE_ONLY_STATIC
#else
#define HWY_DISABLED_TARGETS (~(HWY_AVX3 | HWY_AVX2 | HWY_EMU128 | HWY_SCALAR))
#endif

// Whether the target that is being compiled has vectors.
#define TAEL_HAS_VECTORS (HWY_TARGET != HWY_EMU128 && HWY_TARGET != HWY_SCALAR)

#include "backends/cpu/isa.h"

// The copy of a function, defined in HWY_NAMESPACE, that was compiled for `isa`.
#ifdef __aarch64__
#define TAEL_FOR_ISA(isa, function) ((void)(isa), &HWY_STATIC_DISPATCH(function))
#else
#define TAEL_FOR_ISA(isa, function)                       \
  ((isa).has(Feature::Avx512) ? HWY_CHOOSE_AVX3(function) \
   : (isa).has(Feature::Avx2) ? HWY_CHOOSE_AVX2(function) \
                              : &HWY_STATIC_DISPATCH(function))
#endif
