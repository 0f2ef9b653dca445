#include "decision/graph/edge_list.h"

#include <algorithm>
#include <bit>
#include <cstring>

namespace tael::graph {

Time EdgeList::time(int64_t edge) const {
  Time moment = 0;
  std::memcpy(&moment, words(edge), sizeof moment);
  return moment;
}

int64_t EdgeList::count_until(Time moment, int64_t among) const {
  if (among == 0 || time(among - 1) <= moment) return among;
  if (time(0) > moment) return 0;
  // The answer is above `low` and at most `high`. Steps that double find a close `low`.
  int64_t high = among - 1;
  int64_t low = high - 1;
  for (int64_t step = 2; time(low) > moment; step *= 2) {
    high = low;
    low = std::max<int64_t>(low - step, 0);
  }
  while (high - low > 1) {
    const int64_t middle = low + (high - low) / 2;
    (time(middle) > moment ? high : low) = middle;
  }
  return high;
}

void EdgeList::insert(Time moment, NodeId other_end, std::span<const float> values) {
  const int64_t place = (dropped_ + count_until(moment)) * stride_;
  uint32_t* edge = &*words_.insert(words_.begin() + place, stride_, 0);
  std::memcpy(edge, &moment, sizeof moment);
  edge[2] = other_end;
  std::ranges::transform(values, edge + kHeaderWords,
                         [](float value) { return std::bit_cast<uint32_t>(value); });
  ++size_;
}

void EdgeList::drop_until(Time moment) {
  const int64_t expired = count_until(moment);
  dropped_ += expired;
  size_ -= expired;
  if (dropped_ <= size_ / 2) return;
  words_ = std::vector(words(0), words(size_));
  dropped_ = 0;
}

void EdgeList::drop_edges_to(NodeId node) {
  std::vector<uint32_t> kept;
  for (int64_t edge = 0; edge < size_; ++edge) {
    if (other_end(edge) != node) kept.insert(kept.end(), words(edge), words(edge + 1));
  }
  words_ = std::move(kept);
  dropped_ = 0;
  size_ = std::ssize(words_) / stride_;
}

}  // namespace tael::graph
