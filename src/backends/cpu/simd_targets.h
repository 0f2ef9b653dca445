#pragma once

// Include before any Highway header. Only three of its targets are compiled: those between the
// portable one and AVX2 have no fused multiply-add, so they could not give our bits.
#define HWY_DISABLED_TARGETS (~(HWY_AVX3 | HWY_AVX2 | HWY_EMU128 | HWY_SCALAR))

#include "backends/cpu/isa.h"

// The copy of a function, defined in HWY_NAMESPACE, that was compiled for `isa`.
#define TAEL_FOR_ISA(isa, function)                       \
  ((isa).has(Feature::Avx512) ? HWY_CHOOSE_AVX3(function) \
   : (isa).has(Feature::Avx2) ? HWY_CHOOSE_AVX2(function) \
                              : &HWY_STATIC_DISPATCH(function))
