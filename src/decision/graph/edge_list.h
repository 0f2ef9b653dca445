#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace tael::graph {

using Time = int64_t;  // Microseconds since 1970.
using NodeId = uint32_t;

// The edges of one kind at one end of one node: oldest first and, at equal times, as they arrived.
// Finding a time costs the logarithm of its distance from the newest edge, whatever the length.
class EdgeList {
 public:
  explicit EdgeList(int values) : stride_(kHeaderWords + values) {}

  int64_t size() const { return size_; }
  Time time(int64_t edge) const;
  NodeId other_end(int64_t edge) const { return words(edge)[2]; }
  // The bits of its float32 values.
  std::span<const uint32_t> values(int64_t edge) const {
    return {words(edge) + kHeaderWords, stride_ - kHeaderWords};
  }

  // How many of the first `among` edges are from `moment` or earlier.
  int64_t count_until(Time moment, int64_t among) const;
  int64_t count_until(Time moment) const { return count_until(moment, size_); }

  // A late edge moves those that are newer.
  void insert(Time moment, NodeId other_end, std::span<const float> values);
  void drop_until(Time moment);
  void drop_edges_to(NodeId node);

  int64_t bytes() const { return static_cast<int64_t>(words_.capacity() * sizeof(uint32_t)); }

 private:
  static constexpr uint32_t kHeaderWords = 3;  // The time, then the other end.

  const uint32_t* words(int64_t edge) const { return words_.data() + (dropped_ + edge) * stride_; }

  std::vector<uint32_t> words_;
  int64_t dropped_ = 0;  // Edges at the start of words_ that have expired.
  int64_t size_ = 0;
  uint32_t stride_;
};

}  // namespace tael::graph
