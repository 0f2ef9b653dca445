#include "ops/top.h"

#include <algorithm>
#include <array>
#include <bit>
#include <limits>
#include <numeric>

#include "ops/carry_axis.h"

namespace tael {
namespace {

// Up to this width, counting what precedes each element is faster than sorting, as it has no
// branches and is vectorised.
constexpr int32_t kWidestCounted = 128;
constexpr int32_t kRankedTogether = 8;

// An integer that is in the element's order.
template <class T>
auto order_key(T x) {
  if constexpr (std::is_floating_point_v<T>) {
    using Key = std::conditional_t<sizeof(T) == 4, int32_t, int64_t>;
    constexpr Key kMost = std::numeric_limits<Key>::max();
    const Key bits = std::bit_cast<Key>(x);
    return x != x ? kMost : bits < 0 ? -(bits & kMost) : bits;
  } else {
    return x;
  }
}

// How many keys precede each of the kRankedTogether from `first`. The loops over those have a fixed
// length, so the counts stay in vector registers.
template <class Key>
std::array<int32_t, kRankedTogether> rank_block(const Key* keys, int32_t width, int32_t first) {
  const Key* own = keys + first;
  std::array<int32_t, kRankedTogether> ranks{};
  for (int32_t other = 0; other < first; ++other)
    for (int32_t at = 0; at < kRankedTogether; ++at) ranks[at] += keys[other] <= own[at];
  for (int32_t other = first; other < width; ++other)
    for (int32_t at = 0; at < kRankedTogether; ++at) ranks[at] += keys[other] < own[at];
  // Equals within the block are ranked by their positions.
  for (int32_t other = 0; other < kRankedTogether; ++other)
    for (int32_t at = 0; at < kRankedTogether; ++at)
      ranks[at] += (own[other] == own[at]) & (other < at);
  return ranks;
}

template <class KeyAt>
void top_by_counting(KeyAt key_at, int32_t width, std::span<int64_t> best) {
  std::array<decltype(key_at(0)), kWidestCounted + kRankedTogether> keys;
  for (int32_t at = 0; at < width; ++at) keys[at] = key_at(at);
  std::fill_n(keys.begin() + width, kRankedTogether, 0);
  for (int32_t first = 0; first < width; first += kRankedTogether) {
    const auto ranks = rank_block(keys.data(), width, first);
    for (int32_t at = first; at < std::min(first + kRankedTogether, width); ++at)
      if (ranks[at - first] < std::ssize(best)) best[ranks[at - first]] = at;
  }
}

// Writes the positions of the elements with the smallest keys, in order.
template <class KeyAt>
void find_top(KeyAt key_at, int64_t width, std::span<int64_t> best) {
  using Key = decltype(key_at(0));
  if (width <= kWidestCounted && width <= 16 * std::ssize(best))
    return top_by_counting(key_at, static_cast<int32_t>(width), best);
  const auto earlier = [&](int64_t a, int64_t b) {
    return std::pair(key_at(a), a) < std::pair(key_at(b), b);
  };
  std::iota(best.begin(), best.end(), 0);
  std::make_heap(best.begin(), best.end(), earlier);
  Key worst = key_at(best[0]);
  for (int64_t at = std::ssize(best); at < width; ++at) {
    if (key_at(at) >= worst) continue;
    std::pop_heap(best.begin(), best.end(), earlier);
    best.back() = at;
    std::push_heap(best.begin(), best.end(), earlier);
    worst = key_at(best[0]);
  }
  std::sort_heap(best.begin(), best.end(), earlier);
}

// Calls visit(T{}) for the types that Top takes.
template <class Visit>
void visit_ranked(DType dtype, Visit visit) {
  if (dtype == DType::I64) return visit(int64_t{});
  if (dtype == DType::U64) return visit(uint64_t{});
  visit_float(dtype, visit);
}

std::vector<TensorType> infer_top(Graph& graph, const Node& node) {
  expect_inputs(node, 1);
  node.get<int64_t>("largest");
  const Dims& count = node.get<Dims>("count");
  TensorType result = graph.type(node.inputs[0]);
  check_model(count.size() == 1 && result.rank() > 0, "Top needs one count and an axis");
  visit_ranked(result.dtype, [](auto) {});
  const std::string message =
      fmt::format("the model takes the top {} of an axis of {}", count[0].to_string(graph.symbols),
                  result.dims.back().to_string(graph.symbols));
  graph.require(count[0], message);
  graph.require(result.dims.back() - count[0], message);
  result.dims.back() = count[0];
  return {result, {DType::I64, result.dims}};
}

void evaluate_top(const Node& node, const OpCall& call) {
  const TensorView& input = call.inputs[0];
  const int64_t width = input.shape[input.shape.rank() - 1];
  const int64_t count = call.outputs[0].shape[input.shape.rank() - 1];
  const auto positions = call.outputs[1].values<int64_t>();
  visit_ranked(input.dtype, [&]<class T>(T) {
    using Key = decltype(order_key(T{}));
    const Key flip = node.get<int64_t>("largest") != 0 ? ~Key{0} : 0;
    const T* line = input.values<T>().data();
    T* next = call.outputs[0].values<T>().data();
    for (size_t start = 0; start < positions.size(); start += count, line += width) {
      const auto best = positions.subspan(start, count);
      find_top([&](int64_t at) -> Key { return order_key(line[at]) ^ flip; }, width, best);
      for (const int64_t at : best) *next++ = line[at];
    }
  });
}

}  // namespace

const OpDef kTop{"Top", infer_top, evaluate_top, carry_leading_axes};

std::vector<ValueId> add_top(Graph& graph, ValueId x, const Dim& count, bool largest) {
  return add_node(graph, {"Top", {x}, {{"count", Dims{count}}, {"largest", int64_t{largest}}}});
}

}  // namespace tael
