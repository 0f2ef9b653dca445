#pragma once

// What every kernel uses. NVRTC compiles the files of this folder when a model is loaded, with no
// CUDA headers and with every function on the device. The generated source first defines:
//
//   Index          the unsigned type that numbers elements
//   kThreads       the threads of a block
//   kClusterSize   the blocks of a cluster, or 1
//   kArchitecture  90 for sm_90
//
// A "reader" is a function from an element's number to its value. It may load the element or
// compute it, which is how operators are fused. Results likewise leave through put(element, value),
// which may also store them in a narrower type.
//
// From sm_90 on, a kernel starts while the one before it runs. One that is given await_inputs()
// does what it can first, and calls that before it reads the other's results or writes its own.

#include "scalar_math.h"

// The same bits as the general definition, in one instruction.
template <>
__forceinline__ tael::math::Float16 tael::math::cast<tael::math::Float16, float>(float x) {
  unsigned short bits;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(x));
  return is_nan(x) ? Float16{0x7e00} : Float16{bits};
}

// So is this, but for which NaN it gives.
template <>
__forceinline__ float tael::math::minimum<float>(float a, float b) {
  if constexpr (kArchitecture < 80) return is_nan(a) || is_nan(b) ? a + b : fminf(a, b);
  asm("min.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
  return a;
}

// A division has a branch for its rare cases, which keeps independent ones from overlapping. These
// two know their divisors, and give the general definitions' bits with none.

namespace tael::gpu {

// Of a number from 1 to 2^100, correctly rounded.
__forceinline__ float reciprocal(float x) {
  float guess;
  asm("rcp.approx.ftz.f32 %0, %1;" : "=f"(guess) : "f"(x));
  return __fmaf_rn(guess, __fmaf_rn(-x, guess, 1), guess);
}

}  // namespace tael::gpu

template <>
__forceinline__ float tael::math::sigmoid<float>(float x) {
  const float divisor = 1 + exp(-x);
  const bool is_huge = divisor > 0x1p100F;
  const float scaled = gpu::reciprocal(is_huge ? divisor * 0x1p-32F : divisor);
  const float tiny = scaled * 0x1p-32F;  // It may be a denormal, and then is rounded twice.
  const float mended = fma(fma(-divisor, tiny, 1.0F) * 0x1p-32F, scaled, tiny);
  return is_huge ? (divisor == infinity<float>() ? 0 : mended) : scaled;
}

template <>
__forceinline__ float tael::math::tanh<float>(float x) {
  const float e = bounded_expm1(-2 * abs(x));
  const float factor = gpu::reciprocal(e + 2);
  const float guess = e * factor;
  return copy_sign(fma(fma(-(e + 2), guess, e), factor, guess), x);
}

namespace tael::gpu {

constexpr int kWarpSize = 32;

constexpr int ceil_div(int count, int unit) { return (count + unit - 1) / unit; }

inline int warp() { return threadIdx.x / kWarpSize; }
inline int lane() { return threadIdx.x % kWarpSize; }

inline unsigned shared_address(const void* place) {
  return static_cast<unsigned>(__cvta_generic_to_shared(place));
}

// For the extents of ir/dim.h.
inline long long floor_div(long long a, long long b) {
  return b == 0 ? 0 : a / b - (a % b != 0 && (a < 0) != (b < 0) ? 1 : 0);
}

template <int kCount, class Visit>
__forceinline__ void unrolled(const Visit& visit) {
#pragma unroll
  for (int i = 0; i < kCount; ++i) visit(i);
}

// The blocks that divide a piece of work, and this one's place among them.
struct Share {
  Index index;
  Index count;
};

inline Share whole_grid() { return {blockIdx.x, gridDim.x}; }
inline Share whole_cluster() { return {blockIdx.x % kClusterSize, kClusterSize}; }
inline Share this_block() { return {0, 1}; }

template <class Visit>
__forceinline__ void for_each_element(Share blocks, Index count, const Visit& visit) {
  for (Index i = blocks.index * kThreads + threadIdx.x; i < count; i += blocks.count * kThreads)
    visit(i);
}

// Calls take(i, compute(i)) for each i below `count`, which is usually kUsual. A thread of the
// block computes up to kAtOnce results before it takes any, repeating the last i rather than
// branching.
template <int kUsual, int kAtOnce, class Compute, class Take>
__forceinline__ void deal(unsigned count, const Compute& compute, const Take& take) {
  constexpr int kInFlight = ceil_div(kUsual, kThreads * ceil_div(kUsual, kThreads * kAtOnce));
#pragma unroll 1
  for (unsigned first = threadIdx.x; first < count; first += kInFlight * kThreads) {
    decltype(compute(0)) results[kInFlight];
#pragma unroll
    for (int j = 0; j < kInFlight; ++j) results[j] = compute(min(first + j * kThreads, count - 1));
#pragma unroll
    for (int j = 0; j < kInFlight; ++j)
      if (first + j * kThreads < count) take(first + j * kThreads, results[j]);
  }
}

// The value whose bytes are the low end of `bits`.
template <class T>
__forceinline__ T from_bits(unsigned long long bits) {
  T value;
  memcpy(&value, &bits, sizeof(T));
  return value;
}

// Keeps the compiler from moving the value's computation, or a use of it, across this point.
__forceinline__ void pin(float& value) { asm volatile("" : "+f"(value)::"memory"); }
__forceinline__ void pin(int& value) { asm volatile("" : "+r"(value)::"memory"); }
__forceinline__ void pin(unsigned& value) { asm volatile("" : "+r"(value)::"memory"); }
__forceinline__ void pin(unsigned long long& value) { asm volatile("" : "+l"(value)::"memory"); }

// Room for a value that has no default, such as a lambda, whose loads must start where it is made.
template <class T>
union Held {
  T value;

  __forceinline__ Held() {}
  __forceinline__ void hold(const T& made) {
    unsigned words[sizeof(T) / 4];
    memcpy(words, &made, sizeof words);
    for (const unsigned word : words) asm volatile("" ::"r"(word));
    memcpy(&value, words, sizeof words);
  }
};

// Lets the next kernel start on its own preparations.
inline void admit_next_kernel() {
  if constexpr (kArchitecture >= 90) asm volatile("griddepcontrol.launch_dependents;" ::: "memory");
}

// Waits for the kernel before this one, and so for all before that. Unless the next is admitted, it
// starts once this one ends.
template <bool kAdmitsNext = true>
__forceinline__ void await_previous_kernel() {
  if constexpr (kArchitecture >= 90) asm volatile("griddepcontrol.wait;" ::: "memory");
  if (kAdmitsNext) admit_next_kernel();
}

// Neighbouring elements, which one instruction loads or stores. put() takes one as it does an
// element.
template <class T, int kCount>
struct alignas(kCount * sizeof(T)) Pack {
  T at[kCount];
};

template <class T, class Convert>
__forceinline__ auto convert_each(Index i, T value, const Convert& convert) {
  return convert(i, value);
}

template <class T, int kCount, class Convert>
__forceinline__ auto convert_each(Index first, Pack<T, kCount> values, const Convert& convert) {
  Pack<decltype(convert(0, T{})), kCount> results;
#pragma unroll
  for (int j = 0; j < kCount; ++j) results.at[j] = convert(first + j, values.at[j]);
  return results;
}

template <class T, class Value>
__forceinline__ void store(T* place, Value value) {
  *place = value;
}

template <class T, int kCount>
__forceinline__ void store(T* place, Pack<T, kCount> values) {
  *reinterpret_cast<Pack<T, kCount>*>(place) = values;
}

template <class Read>
__forceinline__ auto read_four(const Read& read, Index first) {
  Pack<decltype(read(0)), 4> values;
  unrolled<4>([&](int j) { values.at[j] = read(first + j); });
  return values;
}

// Puts `count` elements, of which read(i) gives kPack from i on.
template <int kPack, class Read, class Put>
__forceinline__ void store_elements(Share blocks, Index count, const Read& read, const Put& put) {
  for_each_element(blocks, count / kPack, [&](Index i) { put(i * kPack, read(i * kPack)); });
}

// Lets the compiler join the loads of neighbouring elements.
template <class T>
__forceinline__ T* aligned(T* data) {
  return static_cast<T*>(__builtin_assume_aligned(data, 16));
}

}  // namespace tael::gpu
