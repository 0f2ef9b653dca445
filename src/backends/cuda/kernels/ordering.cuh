#pragma once

// Operators whose results depend on an order: running totals, the top of a line, and scattering.

#include "elements.cuh"
#include "lines.cuh"

namespace tael::gpu {

// A tensor seen around one of its axes.
struct AxisSplit {
  Index outer;
  Index extent;
  Index inner;
};

// A thread takes a line. It reads a few elements before it stores any, so that the loads overlap.
template <class T, class Read, class Combine, class Put>
__forceinline__ void accumulate(Share blocks, AxisSplit x, const Read& read, T start,
                                const Combine& combine, const Put& put) {
  constexpr int kAtOnce = 16;
  for_each_element(blocks, x.outer * x.inner, [&](Index line) {
    const Index first = line / x.inner * x.extent * x.inner + line % x.inner;
    T total = start;
    for (Index done = 0; done < x.extent; done += kAtOnce) {
      T values[kAtOnce];
      unrolled<kAtOnce>(
          [&](int j) { values[j] = read(first + min(done + j, x.extent - 1) * x.inner); });
      unrolled<kAtOnce>([&](int j) {
        if (done + j < x.extent)
          put(first + (done + j) * x.inner, total = combine(total, values[j]));
      });
    }
  });
}

// Each element counts those that come before it, and gives up once there are `count`.
template <int kLanes, bool kLargest, class Read, class Put>
__forceinline__ void top_of_lines(Share blocks, Index lines, Index extent, const Read& x,
                                  Index count, long long* positions, const Put& put) {
  using T = decltype(x(0));
  const auto less = [](T a, T b) { return a < b || (a == a && b != b); };
  const auto precedes = [&](T a, T b) { return kLargest ? less(b, a) : less(a, b); };
  for_each_line<kLanes>(blocks, lines, [&](Index index) {
    Line<T, kLanes, 0, Read>(x, index, extent).each([&](Index i, T value) {
      // It starts from its neighbours, among which even a sorted line soon has enough.
      Index rank = 0;
      for (Index apart = 1; rank < count && (apart <= i || i + apart < extent); ++apart) {
        if (apart <= i && !precedes(value, x(index * extent + i - apart))) ++rank;
        if (i + apart < extent && precedes(x(index * extent + i + apart), value)) ++rank;
      }
      if (rank >= count) return;
      put(index * count + rank, value);
      positions[index * count + rank] = i;
    });
  });
}

// Updates must be merged in order, so they cannot be shared out. The targets are instead: a warp
// owns a range of them for 32 inner elements, goes through all the indices, and merges the updates
// that fall to it. `places` splits the indices, whose outer or inner extent may be 1.
template <class T, class Target, class Indices, class Updates, class Merge, class Reject>
__forceinline__ void scatter(Share blocks, AxisSplit x, AxisSplit places, const Target& target,
                             const Indices& indices, const Updates& updates, const Merge& merge,
                             const Reject& reject, T* result) {
  const Index chunks = max((x.inner + kWarpSize - 1) / kWarpSize, Index{1});
  const Index warps = blocks.count * (kThreads / kWarpSize);
  const Index ranges = max(min(warps / max(x.outer * chunks, Index{1}), x.extent), Index{1});
  const Index range_size = (x.extent + ranges - 1) / ranges;
  for_each_line<kWarpSize>(blocks, x.outer * ranges * chunks, [&](Index item) {
    const Index outer = item / chunks / ranges;
    const Index low = item / chunks % ranges * range_size;
    const Index high = min(low + range_size, x.extent);
    const Index inner = item % chunks * kWarpSize + lane();
    const bool is_real = inner < x.inner;
    const auto element = [&](Index index) { return (outer * x.extent + index) * x.inner + inner; };
    for (Index index = low; index < high && is_real; ++index)
      result[element(index)] = target(element(index));

    const auto index_at = [&](Index step, Index column) {
      const Index at =
          ((places.outer == 1 ? 0 : outer) * places.extent + step) * places.inner + column;
      const Index index = resolve_index(indices(at), x.extent);
      if (index == x.extent && low == 0) reject(at);
      return index;
    };
    const auto take = [&](Index step, Index index) {
      T& place = result[element(index)];
      place = merge(place, updates((outer * places.extent + step) * x.inner + inner));
    };
    if (places.inner != 1) {
      for (Index step = 0; step < places.extent && is_real; ++step) {
        const Index index = index_at(step, inner);
        if (index >= low && index < high) take(step, index);
      }
      return;
    }
    for (Index first = 0; first < places.extent; first += kWarpSize) {
      const Index own = first + lane() < places.extent ? index_at(first + lane(), 0) : x.extent;
      for (unsigned mine = __ballot_sync(0xFFFFFFFF, own >= low && own < high); mine != 0;
           mine &= mine - 1) {
        const int from = __ffs(mine) - 1;
        const Index index = __shfl_sync(0xFFFFFFFF, own, from);
        if (is_real) take(first + from, index);
      }
    }
  });
}

}  // namespace tael::gpu
