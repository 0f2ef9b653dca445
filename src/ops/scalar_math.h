// The one definition of every operation on a single element: see docs/internals/numerics.md.
//
// This text is compiled for the reference, for each instruction set and, by NVRTC, for the GPU, so
// it includes nothing. It uses only operations that IEEE 754 defines exactly, and selects rather
// than branches, so that a loop over any of these functions vectorises.
#ifndef TAEL_OPS_SCALAR_MATH_H
#define TAEL_OPS_SCALAR_MATH_H

#ifdef __CUDACC__
#define TAEL_MATH __device__ __forceinline__
#define TAEL_IEEE(name) ::name
#else
#define TAEL_MATH inline __attribute__((always_inline))
#define TAEL_IEEE(name) __builtin_##name
#endif

namespace tael::math {

struct Float16 {
  unsigned short bits;
};
struct BFloat16 {
  unsigned short bits;
};

template <class A, class B>
inline constexpr bool kSame = false;
template <class A>
inline constexpr bool kSame<A, A> = true;
template <class T>
inline constexpr bool kIsFloat = kSame<T, float> || kSame<T, double>;
template <class T>
inline constexpr bool kIsSigned = T(-1) < T(0);

// An unsigned integer that holds T's bits, and in which arithmetic wraps.
template <bool wide>
struct WordOf {
  using Type = unsigned int;
};
template <>
struct WordOf<true> {
  using Type = unsigned long long;
};
template <class T>
using Word = typename WordOf<sizeof(T) == 8>::Type;

template <class T>
inline constexpr int kFractionBits = sizeof(T) == 8 ? 52 : 23;
template <class T>
inline constexpr int kExponentBias = sizeof(T) == 8 ? 1023 : 127;

template <class To, class From>
TAEL_MATH To reinterpret(From x) {
  static_assert(sizeof(To) == sizeof(From));
  To result;
  TAEL_IEEE(memcpy)(&result, &x, sizeof x);
  return result;
}

template <class T>
TAEL_MATH Word<T> bits_of(T x) {
  return reinterpret<Word<T>>(x);
}
template <class T>
TAEL_MATH T power_of_two(Word<T> exponent) {
  return reinterpret<T>((exponent + kExponentBias<T>) << kFractionBits<T>);
}
template <class T>
TAEL_MATH T infinity() {
  return power_of_two<T>(kExponentBias<T> + 1);
}
template <class T>
TAEL_MATH T quiet_nan() {
  return reinterpret<T>(bits_of(infinity<T>()) | Word<T>(1) << (kFractionBits<T> - 1));
}

// What IEEE 754 defines exactly.

#define TAEL_EXACT(name, function, parameters, arguments) \
  template <class T>                                      \
  TAEL_MATH T name parameters {                           \
    if constexpr (kSame<T, float>)                        \
      return TAEL_IEEE(function##f) arguments;            \
    else                                                  \
      return TAEL_IEEE(function) arguments;               \
  }
TAEL_EXACT(fma, fma, (T a, T b, T c), (a, b, c))
TAEL_EXACT(sqrt, sqrt, (T x), (x))
TAEL_EXACT(floor, floor, (T x), (x))
TAEL_EXACT(ceil, ceil, (T x), (x))
TAEL_EXACT(trunc, trunc, (T x), (x))
TAEL_EXACT(round, nearbyint, (T x), (x))
TAEL_EXACT(float_abs, fabs, (T x), (x))
TAEL_EXACT(float_mod, fmod, (T a, T b), (a, b))
TAEL_EXACT(copy_sign, copysign, (T size, T sign), (size, sign))
#undef TAEL_EXACT

// Comparisons and logic.

template <class T>
TAEL_MATH T select(bool condition, T if_true, T if_false) {
  return condition ? if_true : if_false;
}
template <class T>
TAEL_MATH bool equal(T a, T b) {
  return a == b;
}
template <class T>
TAEL_MATH bool less(T a, T b) {
  return a < b;
}
template <class T>
TAEL_MATH bool less_equal(T a, T b) {
  return a <= b;
}
template <class T>
TAEL_MATH bool is_nan(T x) {
  return !equal(x, x);
}
template <class T>
TAEL_MATH T bit_and(T a, T b) {
  return T(a & b);
}
template <class T>
TAEL_MATH T bit_or(T a, T b) {
  return T(a | b);
}
template <class T>
TAEL_MATH T bit_xor(T a, T b) {
  return T(a ^ b);
}

template <class T>
TAEL_MATH T bit_not(T x) {
  if constexpr (kSame<T, bool>)
    return !x;
  else
    return T(~x);
}

// Arithmetic.

template <class T>
TAEL_MATH T add(T a, T b) {
  if constexpr (kIsFloat<T>)
    return a + b;
  else
    return T(Word<T>(a) + Word<T>(b));
}

template <class T>
TAEL_MATH T subtract(T a, T b) {
  if constexpr (kIsFloat<T>)
    return a - b;
  else
    return T(Word<T>(a) - Word<T>(b));
}

template <class T>
TAEL_MATH T multiply(T a, T b) {
  if constexpr (kIsFloat<T>)
    return a * b;
  else
    return T(Word<T>(a) * Word<T>(b));
}

template <class T>
TAEL_MATH T negate(T x) {
  if constexpr (kIsFloat<T>)
    return -x;
  else
    return subtract(T(0), x);
}

template <class T>
TAEL_MATH T divide(T a, T b) {
  if constexpr (kIsFloat<T>)
    return a / b;
  else if (kIsSigned<T> && b == T(-1))
    return negate(a);
  else
    return b == 0 ? T(0) : T(a / b);
}

// The remainder with the sign of a, as in C.
template <class T>
TAEL_MATH T trunc_mod(T a, T b) {
  if constexpr (kIsFloat<T>)
    return float_mod(a, b);
  else
    return b == 0 || (kIsSigned<T> && b == T(-1)) ? T(0) : T(a % b);
}

// The remainder with the sign of b, as in Python.
template <class T>
TAEL_MATH T floor_mod(T a, T b) {
  const T rest = trunc_mod(a, b);
  return rest != 0 && less(rest, T(0)) != less(b, T(0)) ? add(rest, b) : rest;
}

template <class T>
TAEL_MATH T abs(T x) {
  if constexpr (kIsFloat<T>)
    return float_abs(x);
  else
    return less(x, T(0)) ? negate(x) : x;
}

template <class T>
TAEL_MATH T relu(T x) {
  return x <= T(0) ? T(0) : x;
}

template <class T>
TAEL_MATH T minimum(T a, T b) {
  if constexpr (kIsFloat<T>) {
    // Where neither is less, the union of their bits is -0 for two zeros, and NaN for a NaN.
    return reinterpret<T>(bits_of(b < a ? b : a) | bits_of(a < b ? a : b));
  } else {
    return b < a ? b : a;
  }
}

template <class T>
TAEL_MATH T maximum(T a, T b) {
  if constexpr (kIsFloat<T>)
    return -minimum(-a, -b);
  else
    return a < b ? b : a;
}

// Conversions.

TAEL_MATH float widen(BFloat16 x) { return reinterpret<float>(unsigned(x.bits) << 16); }

TAEL_MATH float widen(Float16 x) {
  const unsigned size = unsigned(x.bits & 0x7fff) << 13;
  const float finite = reinterpret<float>(size) * 0x1p112f;
  return reinterpret<float>((size >= 0x0f800000 ? size | 0x7f800000 : bits_of(finite)) |
                            unsigned(x.bits & 0x8000) << 16);
}

TAEL_MATH BFloat16 narrow_to_bfloat16(float x) {
  const unsigned rounded = (bits_of(x) + 0x7fff + (bits_of(x) >> 16 & 1)) >> 16;
  return {static_cast<unsigned short>(is_nan(x) ? 0x7fc0 : rounded)};
}

TAEL_MATH Float16 narrow_to_float16(float x) {
  const float size = abs(x);
  const unsigned normal = (bits_of(size) - (112U << 23) + 0xfff + (bits_of(size) >> 13 & 1)) >> 13;
  const unsigned denormal = bits_of(size + 0.5f) - bits_of(0.5f);  // 0.5's last bit is 2^-24.
  const unsigned bits = size >= 65520.0f ? 0x7c00 : size < 0x1p-14f ? denormal : normal;
  return {static_cast<unsigned short>(is_nan(x) ? 0x7e00 : bits | (bits_of(x) >> 16 & 0x8000))};
}

template <class To, class From>
TAEL_MATH To saturate(From x) {
  constexpr int kValueBits = 8 * sizeof(To) - (kIsSigned<To> ? 1 : 0);
  constexpr To kLargest = To(~0ULL >> (64 - kValueBits));
  constexpr To kSmallest = To(~kLargest);
  const From limit = power_of_two<From>(kValueBits);
  const To inside = To(x > From(kSmallest) && x < limit ? x : From(0));
  return x >= limit ? kLargest : x <= From(kSmallest) ? kSmallest : inside;
}

template <class To, class From>
TAEL_MATH To cast(From x) {
  if constexpr (kSame<From, Float16> || kSame<From, BFloat16>)
    return widen(x);
  else if constexpr (kSame<To, Float16>)
    return narrow_to_float16(x);
  else if constexpr (kSame<To, BFloat16>)
    return narrow_to_bfloat16(x);
  else if constexpr (kSame<To, bool>)
    return x != From(0);
  else if constexpr (kIsFloat<From> && !kIsFloat<To>)
    return saturate<To>(x);
  else
    return To(x);  // NOLINT(bugprone-signed-char-misuse): int8 is a number here.
}

// Exponentials and logarithms.

// c0 + c1 x + c2 x^2 + ..., by Horner's rule.
template <class T, class... Rest>
TAEL_MATH T polynomial(T x, T first, Rest... rest) {
  if constexpr (sizeof...(rest) == 0)
    return first;
  else
    return fma(polynomial(x, rest...), x, first);
}

// Adding this rounds a small number to an integer, and leaves that integer in the low bits.
template <class T>
inline constexpr T kRounder = sizeof(T) == 8 ? T(0x1.8p52) : T(0x1.8p23);

template <class T>
inline constexpr T kLog2E = T(1.4426950408889634);

// The float32 fits of exponential and erf. The CPU has vector forms of both, which share them.
#define TAEL_EXP_TAIL 0.5f, 0.16666543f, 0.04166628f, 0.008366602f, 0.0013946479f
#define TAEL_ERF_NEAR \
  0.12837917f, -0.37612626f, 0.112836f, -0.026854444f, 0.005189535f, -0.0008020841f, 7.889119e-05f
#define TAEL_ERF_FAR \
  -1.8496056f, -2.6389668f, -0.8431183f, -0.04150069f, 0.009890896f, -0.0018261664f, 0.0001855749f

// ln 2, as the nearest T and what that misses.
template <class T>
inline constexpr T kLn2 = T(0x1.62e42fefa39efp-1);
template <class T>
inline constexpr T kLn2Rest = sizeof(T) == 8 ? T(0x1.abc9e3b39803fp-56) : T(-0x1.05c61p-29);

// exp(x) = 2^twos * (1 + excess), with twos in two's complement.
template <class T>
struct Exponential {
  Word<T> twos;
  T excess;
};

template <class T>
TAEL_MATH Exponential<T> exponential(T x) {
  const T shifted = fma(x, kLog2E<T>, kRounder<T>);
  const T twos = shifted - kRounder<T>;
  const T r = fma(twos, -kLn2Rest<T>, fma(twos, -kLn2<T>, x));
  T tail;  // (exp(r) - 1 - r) / r^2: a minimax fit for float, Taylor's series for double.
  if constexpr (kSame<T, float>) {
    tail = polynomial(r, TAEL_EXP_TAIL);
  } else {
    tail = polynomial(r, 1. / 2, 1. / 6, 1. / 24, 1. / 120, 1. / 720, 1. / 5040, 1. / 40320,
                      1. / 362880, 1. / 3628800, 1. / 39916800, 1. / 479001600, 1. / 6227020800);
  }
  return {bits_of(shifted) - bits_of(kRounder<T>), fma(r * r, tail, r)};
}

template <class T>
TAEL_MATH T exp(T x) {
  constexpr T kLowest = sizeof(T) == 8 ? -746 : -104;  // Beyond these, 0 and infinity.
  constexpr T kHighest = sizeof(T) == 8 ? 710 : 89;
  const Exponential<T> e = exponential(x < kLowest ? T(0) : x > kHighest ? kHighest : x);
  // Scaling in two halves reaches the denormals and infinity with one rounding.
  const Word<T> half = ((e.twos + 2048) >> 1) - 1024;
  const T result = (1 + e.excess) * power_of_two<T>(half) * power_of_two<T>(e.twos - half);
  return x < kLowest ? T(0) : result;
}

// For x up to 80.
template <class T>
TAEL_MATH T bounded_expm1(T x) {
  const Exponential<T> e = exponential(x < -80 ? T(-80) : x);
  const T scale = power_of_two<T>(e.twos);
  return fma(scale, e.excess, scale - 1);
}

template <class T>
TAEL_MATH T expm1(T x) {
  return select(x > 80, exp(x), copy_sign(bounded_expm1(x), x));
}
template <class T>
TAEL_MATH T sigmoid(T x) {
  return 1 / (1 + exp(-x));
}

template <class T>
TAEL_MATH T tanh(T x) {
  const T e = bounded_expm1(-2 * abs(x));
  return copy_sign(e / (e + 2), x);
}

template <class T>
TAEL_MATH T log(T x) {
  // x = 2^twos * (1 + f), with 1 + f between sqrt(1/2) and sqrt(2).
  const bool denormal = x < power_of_two<T>(1 - kExponentBias<T>);
  const Word<T> bits = bits_of(x * (denormal ? T(0x1p64) : T(1)));
  const Word<T> biased =
      (bits + bits_of(T(1)) - bits_of(T(0.7071067811865476))) >> kFractionBits<T>;
  const T f = reinterpret<T>(bits - ((biased - kExponentBias<T>) << kFractionBits<T>)) - 1;
  const T twos = (reinterpret<T>(bits_of(kRounder<T>) + biased) -
                  kRounder<T>)-T(denormal ? kExponentBias<T> + 64 : kExponentBias<T>);

  // log(1 + f) = 2 atanh(s) = 2s + s * tail, and 2s = f - s * f.
  const T s = f / (2 + f);
  const T z = s * s;
  T tail;
  if constexpr (kSame<T, float>) {
    tail = z * polynomial(z, 2.f / 3, 2.f / 5, 2.f / 7, 2.f / 9);
  } else {
    tail = z * polynomial(z, 2. / 3, 2. / 5, 2. / 7, 2. / 9, 2. / 11, 2. / 13, 2. / 15, 2. / 17,
                          2. / 19, 2. / 21);
  }
  const T result = fma(twos, kLn2<T>, f + fma(s, tail - f, twos * kLn2Rest<T>));
  const T at_or_below_zero = x == 0 ? -infinity<T>() : quiet_nan<T>();
  return select(x > 0, select(x < infinity<T>(), result, x), at_or_below_zero);
}

template <class T>
TAEL_MATH T log1p(T x) {
  const T sum = 1 + x;
  const T lost = (x - (sum - 1)) / sum;
  return copy_sign(log(sum) + (is_nan(lost) ? T(0) : lost), x);
}

template <class T>
TAEL_MATH T erf(T x) {
  const T size = abs(x);
  if constexpr (kSame<T, float>) {
    // Minimax fits: of erf(x) / x - 1 below 1, and of log(1 - erf(x)) from 1 to 4.
    const T near = fma(size, polynomial(x * x, TAEL_ERF_NEAR), size);
    const T far = -bounded_expm1(polynomial((size > 4 ? 4.f : size) - 1, TAEL_ERF_FAR));
    return copy_sign(size < 1 ? near : far, x);
  } else {
    // erf(x) = 2 / sqrt(pi) * x * exp(-x^2) * sum of (2 x^2)^n / (1 * 3 * ... * (2n + 1)).
    const T square = x * x;
    T series = 1;
    for (int n = 110; n > 0; --n) series = fma(series, square / (n + 0.5), 1.0);
    const T result = 1.1283791670955126 * size * exp(-square) * series;
    return copy_sign(size > 6 ? 1.0 : minimum(result, 1.0), x);
  }
}

template <class T>
TAEL_MATH T whole_power(T base, unsigned long long exponent) {
  T result = 1;
  for (; exponent != 0; exponent >>= 1, base = multiply(base, base)) {
    if (exponent & 1) result = multiply(result, base);
  }
  return result;
}

template <class T>
TAEL_MATH T power(T base, T exponent) {
  if constexpr (kSame<T, float>) {
    return float(power<double>(base, exponent));
  } else if constexpr (kSame<T, double>) {
    const bool whole = trunc(exponent) == exponent;
    if (whole && abs(exponent) <= 64) {
      const T result = whole_power(base, static_cast<unsigned long long>(abs(exponent)));
      return exponent < 0 ? 1 / result : result;
    }
    if (base == 1) return 1;
    if (base < 0 && base > -infinity<T>() && !whole) return quiet_nan<T>();
    const T size = base == -1 ? 1 : exp(exponent * log(abs(base)));
    return whole && trunc(exponent / 2) != exponent / 2 ? copy_sign(size, base) : size;
  } else {
    const bool vanishes = less(exponent, T(0)) && abs(base) != 1;
    return vanishes ? T(0) : whole_power(base, Word<T>(exponent));
  }
}

// sin(x + quarters * pi / 2). NaN from 2^40 on, where neighbouring floats are many turns apart.
TAEL_MATH double shifted_sine(double x, int quarters) {
  const double shifted = fma(x, 0.6366197723675814, kRounder<double>);
  const double n = shifted - kRounder<double>;
  const double r = fma(n, 0x1.f1976b7ed8fbcp-110,
                       fma(n, -0x1.1a62633145c07p-54, fma(n, -0x1.921fb54442d18p0, x)));
  const double z = -r * r;
  const double sine = r * polynomial(z, 1., 1. / 6, 1. / 120, 1. / 5040, 1. / 362880, 1. / 39916800,
                                     1. / 6227020800, 1. / 1307674368000, 1. / 355687428096000);
  const double cosine = polynomial(z, 1., 1. / 2, 1. / 24, 1. / 720, 1. / 40320, 1. / 3628800,
                                   1. / 479001600, 1. / 87178291200, 1. / 20922789888000);
  const Word<double> quadrant = bits_of(shifted) + quarters;
  const double size = quadrant & 1 ? cosine : sine;
  return abs(x) < 0x1p40 ? (quadrant & 2 ? -size : size) : quiet_nan<double>();
}

template <class T>
TAEL_MATH T sin(T x) {
  return x == 0 ? x : T(shifted_sine(x, 0));
}
template <class T>
TAEL_MATH T cos(T x) {
  return T(shifted_sine(x, 1));
}

}  // namespace tael::math

#endif  // TAEL_OPS_SCALAR_MATH_H
