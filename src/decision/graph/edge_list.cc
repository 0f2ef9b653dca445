#include "decision/graph/edge_list.h"

#include <algorithm>
#include <bit>
#include <cstring>

namespace tael::graph {

EdgeOrder EdgeList::order(int64_t edge) const {
  EdgeOrder place;
  std::memcpy(static_cast<void*>(&place), words(edge), sizeof place);
  return place;
}

template <class Holds>
int64_t EdgeList::count_while(Holds holds, int64_t among) const {
  if (among == 0 || holds(order(among - 1))) return among;
  if (!holds(order(0))) return 0;
  // The answer is above `low` and at most `high`. Steps that double find a close `low`.
  int64_t high = among - 1;
  int64_t low = high - 1;
  for (int64_t step = 2; !holds(order(low)); step *= 2) {
    high = low;
    low = std::max<int64_t>(low - step, 0);
  }
  while (high - low > 1) {
    const int64_t middle = low + (high - low) / 2;
    (holds(order(middle)) ? low : high) = middle;
  }
  return high;
}

int64_t EdgeList::count_until(Time moment, int64_t among) const {
  return count_while([=](EdgeOrder each) { return each.time <= moment; }, among);
}

void EdgeList::prefetch() const {
  constexpr int64_t kWordsInLine = 16;
  constexpr int64_t kMostLines = 12;
  asm volatile("");  // GCC sees no effect in prefetching, and would drop the calls that lead here.
  if (size_ == 0) return;
  __builtin_prefetch(words(0));
  const int64_t count = std::min(size_ * stride_, kMostLines * kWordsInLine);
  for (int64_t back = 1; back <= count; back += kWordsInLine)
    __builtin_prefetch(words(size_) - back);
}

bool EdgeList::has_near(EdgeOrder place, Time leeway) const {
  for (int64_t edge = count_until(place.time + leeway) - 1; edge >= 0; --edge) {
    const EdgeOrder other = order(edge);
    if (other.time < place.time - leeway) break;
    if (other.content == place.content && other.event == place.event) return true;
  }
  return false;
}

bool EdgeList::insert(EdgeOrder place, NodeId other_end, std::span<const float> values) {
  const int64_t before = count_while([=](EdgeOrder each) { return each < place; }, size_);
  if (before < size_ && order(before) == place) return false;
  uint32_t* edge = &*words_.insert(words_.begin() + (dropped_ + before) * stride_, stride_, 0);
  std::memcpy(edge, &place, sizeof place);
  edge[kHeaderWords - 1] = other_end;
  std::ranges::transform(values, edge + kHeaderWords,
                         [](float value) { return std::bit_cast<uint32_t>(value); });
  ++size_;
  return true;
}

bool EdgeList::remove(EdgeOrder place) {
  const int64_t before = count_while([=](EdgeOrder each) { return each < place; }, size_);
  if (before == size_ || order(before) != place) return false;
  const auto first = words_.begin() + (dropped_ + before) * stride_;
  words_.erase(first, first + stride_);
  --size_;
  return true;
}

void EdgeList::drop_until(Time moment) {
  const int64_t expired = count_until(moment);
  dropped_ += expired;
  size_ -= expired;
  if (dropped_ <= size_ / 2) return;
  words_ = std::vector(words(0), words(size_));
  dropped_ = 0;
}

}  // namespace tael::graph
