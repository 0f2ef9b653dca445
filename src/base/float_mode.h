#pragma once

#include <cfenv>

#ifdef __x86_64__
#include <xmmintrin.h>
#endif

namespace tael {

// While it lives, this thread rounds to nearest and keeps denormals. A host program, or any library
// in it that was built with -ffast-math, may have chosen otherwise, which would change our bits.
class StandardFloatMode {
 public:
  StandardFloatMode(const StandardFloatMode&) = delete;
  StandardFloatMode& operator=(const StandardFloatMode&) = delete;

#ifdef __x86_64__
  StandardFloatMode() : saved_(_mm_getcsr()) {
    if (differs()) _mm_setcsr(kStandard);
  }
  ~StandardFloatMode() {
    if (differs()) _mm_setcsr(saved_);
  }

 private:
  static constexpr unsigned kStandard = 0x1f80;
  static constexpr unsigned kStatusFlags = 0x3f;

  bool differs() const { return (saved_ & ~kStatusFlags) != kStandard; }

  unsigned saved_;
#else
  StandardFloatMode() {
    std::fegetenv(&saved_);
    std::fesetenv(FE_DFL_ENV);
  }
  ~StandardFloatMode() { std::fesetenv(&saved_); }

 private:
  std::fenv_t saved_;
#endif
};

}  // namespace tael
