// ArgReduce and Top for float32. Both compare *keys*: integers that are in the order of the floats,
// with the most wanted the largest. Highway compiles this file once for each instruction set.

#include <algorithm>
#include <bit>

#include "backends/cpu/kernels.h"
#include "backends/cpu/simd_targets.h"
#include "base/arithmetic.h"
#include "ops/reduce.h"
#include "ops/top.h"

// clang-format off
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/simd_ranking.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>
#include "backends/cpu/simd_floats-inl.h"
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace tael::cpu::HWY_NAMESPACE {
namespace {

constexpr hn::RebindToSigned<Floats> kKeys;
using Keys = hn::Vec<decltype(kKeys)>;
constexpr int32_t kNoKey = INT32_MIN;  // Less than any element's.

// The keys of up to kLanes elements, and kNoKey in the other lanes. The two zeros have one key.
HWY_INLINE Keys keys_of(const float* x, int64_t count, bool largest, int32_t nan_key) {
  const auto is_inside = hn::FirstN(kKeys, std::min<int64_t>(count, kLanes));
  const Keys bits = hn::BitCast(kKeys, load_first(x, count));
  const Keys size = hn::And(bits, hn::Set(kKeys, INT32_MAX));
  const Keys sign = hn::Xor(hn::ShiftRight<31>(bits), hn::Set(kKeys, largest ? 0 : -1));
  const Keys keys = hn::IfThenElse(hn::Gt(size, hn::Set(kKeys, 0x7f800000)),
                                   hn::Set(kKeys, nan_key), hn::Sub(hn::Xor(size, sign), sign));
  return hn::IfThenElse(is_inside, keys, hn::Set(kKeys, kNoKey));
}

// For each lane, the largest key that it has been offered, and where that was.
struct Leaders {
  Keys keys;
  Keys positions;

  HWY_INLINE Leaders() : keys(hn::Set(kKeys, kNoKey)), positions(hn::Zero(kKeys)) {}

  HWY_INLINE void offer(Keys offered, Keys at, bool last) {
    const auto wins = last ? hn::Not(hn::Lt(offered, keys)) : hn::Gt(offered, keys);
    positions = hn::IfThenElse(wins, at, positions);
    keys = hn::Max(keys, offered);
  }

  HWY_INLINE int32_t winner(bool last) const {
    const auto is_best = hn::Eq(keys, hn::MaxOfLanes(kKeys, keys));
    return hn::GetLane(last ? hn::MaxOfLanes(kKeys, hn::IfThenElseZero(is_best, positions))
                            : hn::MinOfLanes(kKeys, hn::IfThenElse(is_best, positions,
                                                                   hn::Set(kKeys, INT32_MAX))));
  }
};

// The position of the largest of the keys that keys_at(position) gives, a vector at a time.
template <class KeysAt>
HWY_INLINE int32_t find_largest(int64_t count, bool last, KeysAt keys_at) {
  Leaders leaders;
  Keys positions = hn::Iota(kKeys, 0);
  for (int64_t at = 0; at < count; at += kLanes) {
    leaders.offer(keys_at(at), positions, last);
    positions = hn::Add(positions, hn::Set(kKeys, kLanes));
  }
  return leaders.winner(last);
}

// Ranks every key by counting those that precede it. That has no branch, and suits short lines.
HWY_INLINE void rank_by_counting(const int32_t* keys, int32_t width, int32_t* order) {
  for (int32_t first = 0; first < width; first += kLanes) {
    const Keys own = hn::Load(kKeys, keys + first);
    const Keys positions = hn::Iota(kKeys, first);
    Keys ranks = hn::Zero(kKeys);
    for (int32_t other = 0; other < width; ++other) {
      // An earlier key precedes its equals too.
      const Keys bar =
          hn::Add(own, hn::VecFromMask(kKeys, hn::Lt(hn::Set(kKeys, other), positions)));
      ranks = hn::Sub(ranks, hn::VecFromMask(kKeys, hn::Gt(hn::Set(kKeys, keys[other]), bar)));
    }
    HWY_ALIGN int32_t lanes[kLanes];
    hn::Store(ranks, kKeys, lanes);
    for (int32_t lane = 0; lane < std::min(kLanes, width - first); ++lane)
      order[lanes[lane]] = first + lane;
  }
}

}  // namespace

void find_extremes(const float* x, AxisSplit split, bool largest, bool last, int64_t* positions) {
  for (int64_t outer = 0; outer < split.outer; ++outer, x += split.extent * split.inner) {
    if (split.inner == 1) {
      *positions++ = find_largest(split.extent, last, [&](int64_t at) HWY_ATTR {
        return keys_of(x + at, split.extent - at, largest, INT32_MAX);
      });
      continue;
    }
    for (int64_t first = 0; first < split.inner; first += kLanes) {
      Leaders leaders;
      for (int32_t at = 0; at < split.extent; ++at) {
        leaders.offer(
            keys_of(x + at * split.inner + first, split.inner - first, largest, INT32_MAX),
            hn::Set(kKeys, at), last);
      }
      HWY_ALIGN int32_t lanes[kLanes];
      hn::Store(leaders.positions, kKeys, lanes);
      positions = std::copy_n(lanes, std::min<int64_t>(kLanes, split.inner - first), positions);
    }
  }
}

// Writes the first `count` positions of a line in Top's order. Each array has room for the line, up
// to a whole vector.
void order_line(const float* x, int32_t width, int32_t count, bool largest, int32_t* keys,
                int32_t* order) {
  for (int32_t at = 0; at < width; at += kLanes)
    hn::Store(keys_of(x + at, width - at, largest, largest ? INT32_MAX : -INT32_MAX), kKeys,
              keys + at);
  // Both take a step for each vector in each round, and a search about 24 more.
  const int64_t vectors = ceil_div(width, kLanes);
  if (width * vectors <= count * (vectors + 24)) return rank_by_counting(keys, width, order);
  for (int32_t rank = 0; rank < count; ++rank) {
    order[rank] =
        find_largest(width, false, [&](int64_t at) HWY_ATTR { return hn::Load(kKeys, keys + at); });
    keys[order[rank]] = kNoKey;
  }
}

}  // namespace tael::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tael::cpu {
namespace {

// Positions are counted in 32 bits.
constexpr int64_t kWidestRanked = 1 << 30;
// Beyond both of these, the operator's own heap takes fewer steps.
constexpr int64_t kMostSearches = 128;
constexpr int64_t kWidestCounted = 768;

class ArgReduceKernel final : public Kernel {
 public:
  ArgReduceKernel(const Node& node, Isa isa)
      : node_(node),
        isa_(isa),
        axis_(static_cast<int>(node.get<int64_t>("axis"))),
        largest_(reduction_of(node) == Reduction::Max),
        last_(node.get<int64_t>("last") != 0) {}

  void run(const KernelCall& call) const override {
    const AxisSplit split = split_at(call.inputs[0].shape, axis_);
    if (split.extent > kWidestRanked) return kArgReduce.evaluate(node_, call);
    const int64_t block = split.extent * split.inner;
    share_work(call, split.outer, 16 * block, 0, [&](int64_t first, int64_t last, std::byte*) {
      TAEL_FOR_ISA(isa_, find_extremes)(
          static_cast<const float*>(call.inputs[0].data) + first * block,
          {last - first, split.extent, split.inner}, largest_, last_,
          static_cast<int64_t*>(call.outputs[0].data) + first * split.inner);
    });
  }

  std::string name() const override {
    return fmt::format("position of the {}, {}", largest_ ? "maximum" : "minimum", isa_name(isa_));
  }

 private:
  const Node& node_;
  Isa isa_;
  int axis_;
  bool largest_;
  bool last_;
};

// Scratch holds a line's keys, and then its order.
class TopKernel final : public Kernel {
 public:
  TopKernel(const Graph& graph, const Node& node, Isa isa)
      : node_(node),
        isa_(isa),
        width_(graph.type(node.inputs[0]).dims.back()),
        largest_(node.get<int64_t>("largest") != 0) {}

  void run(const KernelCall& call) const override {
    const Shape& result = call.outputs[0].shape;
    const int64_t width = width_.evaluate(call.symbols);
    const int64_t count = result[result.rank() - 1];
    if (count == 0) return;
    if ((count > kMostSearches && width > kWidestCounted) || width > kWidestRanked)
      return kTop.evaluate(node_, call);
    const auto* x = static_cast<const float*>(call.inputs[0].data);
    auto* values = static_cast<float*>(call.outputs[0].data);
    auto* positions = static_cast<int64_t*>(call.outputs[1].data);
    const auto order_line = TAEL_FOR_ISA(isa_, order_line);
    share_work(call, result.elements() / count, 4 * width * count, scratch_for(width),
               [&](int64_t first, int64_t last, std::byte* scratch) {
                 auto* keys = reinterpret_cast<int32_t*>(scratch);
                 int32_t* order = keys + round_up(width, 16);
                 for (int64_t line = first; line < last; ++line) {
                   order_line(x + line * width, static_cast<int32_t>(width),
                              static_cast<int32_t>(count), largest_, keys, order);
                   for (int64_t rank = 0; rank < count; ++rank) {
                     positions[line * count + rank] = order[rank];
                     values[line * count + rank] = x[line * width + order[rank]];
                   }
                 }
               });
  }

  std::string name() const override { return fmt::format("top elements, {}", isa_name(isa_)); }
  int64_t shaped_scratch_bytes(Symbols symbols) const override {
    return scratch_for(width_.evaluate(symbols));
  }

 private:
  static int64_t scratch_for(int64_t width) { return 2 * round_up(width, 16) * sizeof(int32_t); }

  const Node& node_;
  Isa isa_;
  Dim width_;
  bool largest_;
};

}  // namespace

std::unique_ptr<Kernel> make_ranking_kernel(const Graph& graph, const Node& node, Isa isa) {
  if (graph.type(node.inputs[0]).dtype != DType::F32) return nullptr;
  if (node.op == kTop.name) return std::make_unique<TopKernel>(graph, node, isa);
  return std::make_unique<ArgReduceKernel>(node, isa);
}

}  // namespace tael::cpu
#endif
