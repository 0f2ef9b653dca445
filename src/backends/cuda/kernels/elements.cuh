#pragma once

// Parts of readers: operators in which one thread computes one element of the output.

#include "common.cuh"

namespace tael::gpu {

// Marks the row that holds this element as failed. A stride of 0 marks all rows.
inline void record_fault(unsigned* faults, Index rows, Index stride, Index element,
                         unsigned fault) {
  if (stride != 0) {
    atomicMin(faults + element / stride % rows, fault);
  } else {
#pragma unroll 1
    for (Index row = 0; row < rows; ++row) atomicMin(faults + row, fault);
  }
}

// An index that may count from the end, as one from the start. `extent` if it is out of range.
__forceinline__ Index resolve_index(long long index, Index extent) {
  const auto size = static_cast<long long>(extent);
  if (index < -size || index >= size) return extent;
  return static_cast<Index>(index < 0 ? index + size : index);
}

// The position of `value` among ascending keys with any NaN last, or `count`.
template <class T, class Keys>
__forceinline__ Index find_key(T value, const Keys& keys, Index count) {
  Index low = 0;
  for (Index high = count; low < high;) {
    const Index middle = (low + high) / 2;
    const T key = keys(middle);
    if (value != value ? key == key : key < value)
      low = middle + 1;
    else
      high = middle;
  }
  if (low == count) return count;
  const T key = keys(low);
  return key == value || (key != key && value != value) ? low : count;
}

// The line of a tensor [outer, extent, inner] that gives element i of [outer, 1, inner].
template <class Read>
__forceinline__ auto line_through(const Read& read, Index extent, Index inner, Index i) {
  const Index first = i / inner * extent * inner + i % inner;
  return [&read, first, inner](Index j) { return read(first + j * inner); };
}

// It reads kAtOnce elements before it takes any, so that their loads overlap.
template <int kAtOnce, class T, class Line, class Combine>
__forceinline__ T chain(T start, const Line& line, Index extent, const Combine& combine) {
  Index done = 0;
  if constexpr (kAtOnce > 1) {
#pragma unroll 1
    for (; done + kAtOnce <= extent; done += kAtOnce) {
      T values[kAtOnce];
      unrolled<kAtOnce>([&](int j) { values[j] = line(done + j); });
      unrolled<kAtOnce>([&](int j) { start = combine(start, values[j]); });
    }
  }
  for (; done < extent; ++done) start = combine(start, line(done));
  return start;
}

template <bool kLargest, bool kLastWins, class Line>
__forceinline__ long long find_extreme(const Line& line, Index extent) {
  Index best_position = 0;
  auto best = line(0);
  for (Index j = 1; j < extent; ++j) {
    const auto value = line(j);
    const bool ties = value == best || (value != value && best != best);
    const bool beats = best == best && (value != value || (kLargest ? best < value : value < best));
    if (beats || (kLastWins && ties)) {
      best = value;
      best_position = j;
    }
  }
  return best_position;
}

// One element of a matrix product.
template <class T, int kRun, class A, class B>
__forceinline__ T sum_of_products(const A& a, const B& b, Index depth) {
  T total = 0;
  for (Index first = 0; first < depth; first += kRun) {
    const Index end = min(first + kRun, depth);
    T sum = 0;
#pragma unroll 4
    for (Index k = first; k < end; ++k) sum = math::fma(a(k), b(k), sum);
    total = first == 0 ? sum : total + sum;
  }
  return total;
}

}  // namespace tael::gpu
