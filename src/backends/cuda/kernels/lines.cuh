#pragma once

// Operators along the last axis. A warp takes a line, and its lanes hold the 32 partial sums of
// docs/internals/numerics.md. A line of 16 or fewer takes only kLanes of them, a power of two: the
// other partial sums would be +0, which changes nothing.

#include "elements.cuh"
#include "row_grid.h"

namespace tael::gpu {

// Folds the values of kLanes neighbouring lanes in half until one is left, which each of them gets.
template <int kLanes = kWarpSize, class T, class Combine>
__forceinline__ T fold_lanes(T value, const Combine& combine) {
  const unsigned lanes = 0xFFFFFFFF >> (kWarpSize - kLanes) << lane() / kLanes * kLanes;
#pragma unroll
  for (int distance = kLanes / 2; distance > 0; distance /= 2)
    value = combine(value, static_cast<T>(__shfl_xor_sync(lanes, value, distance)));
  return value;
}

template <int kLanes, class Visit>
__forceinline__ void for_each_line(Share blocks, Index lines, const Visit& visit) {
  constexpr int kLines = kThreads / kLanes;
  for (Index line = blocks.index * kLines + threadIdx.x / kLanes; line < lines;
       line += blocks.count * kLines)
    visit(line);
}

// A lane's elements of one line. It keeps kHeld of them in registers, which must be all; with 0 it
// reads them anew on each pass.
template <class T, int kLanes, int kHeld, class Read>
class Line {
 public:
  __forceinline__ Line(const Read& read, Index line, Index extent)
      : read_(read), first_(line * extent), extent_(extent) {
#pragma unroll
    for (int j = 0; j < kHeld; ++j) held_[j] = read(first_ + min(position(j), extent - 1));
  }

  // Calls visit(position, value) in ascending order, with the value of each other line after it.
  template <class Visit, class... Others>
  __forceinline__ void each(const Visit& visit, const Others&... others) const {
    if constexpr (kHeld > 0) {
#pragma unroll
      for (int j = 0; j < kHeld; ++j)
        if (position(j) < extent_) visit(position(j), held_[j], others.held_[j]...);
    } else {
      for (Index i = position(0); i < extent_; i += kLanes)
        visit(i, read_(first_ + i), others.read_(others.first_ + i)...);
    }
  }

  template <class Term>
  __forceinline__ T sum(const Term& term) const {
    T partial = 0;
    each([&](Index, T value) { partial += term(value); });
    return fold_lanes<kLanes>(partial, [](T a, T b) { return a + b; });
  }

  // `partial` is what each lane starts from.
  template <class Combine>
  __forceinline__ T fold(T partial, const Combine& combine) const {
    each([&](Index, T value) { partial = combine(partial, value); });
    return fold_lanes<kLanes>(partial, combine);
  }

 private:
  template <class, int, int, class>
  friend class Line;

  static Index position(int j) { return j * kLanes + lane() % kLanes; }

  const Read& read_;
  Index first_;
  Index extent_;
  T held_[kHeld > 0 ? kHeld : 1];
};

// Stores reduce(line) for each line.
template <int kLanes, class Read, class Reduce, class Put>
__forceinline__ void reduce_lines(Share blocks, Index lines, Index extent, const Read& x,
                                  const Reduce& reduce, const Put& put) {
  using T = decltype(x(0));
  for_each_line<kLanes>(blocks, lines, [&](Index index) {
    const T result = reduce(Line<T, kLanes, 0, Read>(x, index, extent));
    if (lane() % kLanes == 0) put(index, result);
  });
}

// Reduces a tensor [outer, extent, inner] along its middle, for too few results to fill the GPU.
// Each is still one chain, but the whole block reads its terms. `scratch` has room for kThreads
// times kResults of them.
template <int kResults, class T, class Read, class Combine, class Finish, class Put>
__forceinline__ void reduce_few_chains(Share blocks, Index results, Index extent, Index inner,
                                       const Read& x, T start, const Combine& combine,
                                       const Finish& finish, const Put& put, void* scratch) {
  T* const terms = static_cast<T*>(scratch);
  for (Index first = blocks.index * kResults; first < results; first += blocks.count * kResults) {
    const Index own = min(first + threadIdx.x % kResults, results - 1);
    const auto line = line_through(x, extent, inner, own);
    T total = start;
    for (Index done = 0; done < extent; done += kThreads) {
      const unsigned count = min(extent - done, Index{kThreads});
      __syncthreads();
      deal<kResults * kThreads, 4>(
          kResults * count, [&](unsigned i) { return line(done + i / kResults); },
          [&](unsigned i, T term) { terms[i] = term; });
      __syncthreads();
      if (threadIdx.x >= kResults) continue;
      total = chain<16>(
          total, [&](Index j) { return terms[j * kResults + threadIdx.x]; }, count, combine);
    }
    if (threadIdx.x < kResults && first + threadIdx.x < results) put(own, finish(total));
  }
}

template <int kLanes, int kHeld, class Read, class Put>
__forceinline__ void softmax(Share blocks, Index lines, Index extent, const Read& x,
                             const Put& put) {
  using T = decltype(x(0));
  for_each_line<kLanes>(blocks, extent > 0 ? lines : 0, [&](Index index) {
    const Line<T, kLanes, kHeld, Read> line(x, index, extent);
    const T largest = line.fold(-math::infinity<T>(), [](T a, T b) { return math::maximum(a, b); });
    const T sum = line.sum([&](T value) { return math::exp(value - largest); });
    line.each([&](Index i, T value) { put(index * extent + i, math::exp(value - largest) / sum); });
  });
}

// The function that norms an element of this line, given its scale and its shift.
template <class T, class AnyLine>
__forceinline__ auto norm_of(const AnyLine& line, Index extent, T epsilon) {
  const auto count = static_cast<T>(extent);
  const T mean = line.sum([](T value) { return value; }) / count;
  const T squares = line.sum([&](T value) { return (value - mean) * (value - mean); });
  const T factor = T{1} / math::sqrt(squares / count + epsilon);
  return [=](T value, T scale, T shift) { return (value - mean) * factor * scale + shift; };
}

template <int kLanes, int kHeld, class T, class Read, class Scale, class Shift, class Put>
__forceinline__ void layer_norm(Share blocks, Index lines, Index extent, const Read& x,
                                const Scale& scale, const Shift& shift, T epsilon, const Put& put) {
  for_each_line<kLanes>(blocks, extent > 0 ? lines : 0, [&](Index index) {
    const Line<T, kLanes, kHeld, Read> line(x, index, extent);
    // Read now, so that the sums hide their latency.
    const Line<T, kLanes, kHeld, Scale> scales(scale, 0, extent);
    const Line<T, kLanes, kHeld, Shift> shifts(shift, 0, extent);
    const auto norm = norm_of(line, extent, epsilon);
    line.each([&](Index i, T value, T times,
                  T plus) { put(index * extent + i, norm(value, times, plus)); },
              scales, shifts);
  });
}

// The same for lines that are too few to fill the GPU, where only the time of one counts. Each of
// kWarps warps takes the sums of the whole line, and finishes a part of it in fours. It reads the
// scales and the shifts before it awaits x.
template <int kExtent, int kWarps, class Scale, class Shift, class Put, class Await>
__forceinline__ void layer_norm_by_teams(Share blocks, Index lines, const float* x,
                                         const Scale& scale, const Shift& shift, float epsilon,
                                         const Put& put, const Await& await_inputs) {
  using Four = Pack<float, 4>;
  constexpr int kOwn = ceil_div(kExtent, 4 * kWarpSize * kWarps);
  for_each_line<kWarpSize>(blocks, lines * kWarps, [&](Index item) {
    const Index first = item / kWarps * kExtent;
    const auto own = [&](int j) {
      return 4 * min((item % kWarps * kOwn + j) * kWarpSize + lane(), Index{kExtent / 4 - 1});
    };
    Four scales[kOwn];
    Four shifts[kOwn];
    unrolled<kOwn>([&](int j) {
      scales[j] = read_four(scale, own(j));
      shifts[j] = read_four(shift, own(j));
      unrolled<4>([&](int c) {
        pin(scales[j].at[c]);
        pin(shifts[j].at[c]);
      });
    });
    await_inputs();
    const auto read = [start = x + first](Index i) { return start[i]; };
    const Line<float, kWarpSize, ceil_div(kExtent, kWarpSize), decltype(read)> line(read, 0,
                                                                                    kExtent);
    Four values[kOwn];
    unrolled<kOwn>([&](int j) { values[j] = *reinterpret_cast<const Four*>(x + first + own(j)); });
    const auto norm = norm_of(line, kExtent, epsilon);
    unrolled<kOwn>([&](int j) {
      unrolled<4>([&](int c) {
        values[j].at[c] = norm(values[j].at[c], scales[j].at[c], shifts[j].at[c]);
      });
      put(first + own(j), values[j]);
    });
  });
}

// Puts the integers that IntegerLinear rounds each line to, and stores the step of each line's
// grid.
template <int kLanes, int kHeld, bool kPerRow, class Read, class Put>
__forceinline__ void round_rows(Share blocks, Index lines, Index extent, const Read& x,
                                const float* gains, const float* offsets, float* steps,
                                const Put& put) {
  for_each_line<kLanes>(blocks, lines, [&](Index index) {
    const auto scaled = [&](Index i) {
      return math::fma(x(i), gains[i - index * extent], offsets[i - index * extent]);
    };
    const Line<float, kLanes, kHeld, decltype(scaled)> line(scaled, index, extent);
    const RowGrid grid = row_grid(
        line.fold(0.0F, [](float a, float b) { return math::maximum(a, math::abs(b)); }), kPerRow);
    if (lane() % kLanes == 0) steps[index] = grid.step;
    line.each([&](Index i, float y) { put(index * extent + i, on_grid(y, grid)); });
  });
}

// Each element counts those that come before it, which suits the short lines that models sort.
template <int kLanes, class Read, class Put>
__forceinline__ void sort_lines(Share blocks, Index lines, Index extent, const Read& x,
                                const Put& put) {
  using T = decltype(x(0));
  const auto precedes = [](T a, T b) {
    if (a != a || b != b) return a == a;
    return a == b ? math::bits_of(a) > math::bits_of(b) : a < b;
  };
  for_each_line<kLanes>(blocks, lines, [&](Index index) {
    Line<T, kLanes, 0, Read>(x, index, extent).each([&](Index i, T value) {
      Index rank = 0;
      for (Index j = 0; j < extent; ++j) {
        const T other = x(index * extent + j);
        rank += (j < i ? !precedes(value, other) : precedes(other, value)) ? 1 : 0;
      }
      put(index * extent + rank, value);
    });
  });
}

}  // namespace tael::gpu
