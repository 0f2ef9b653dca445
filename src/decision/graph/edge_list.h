#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace tael::graph {

using Time = int64_t;  // Microseconds since 1970.
using NodeId = uint32_t;

// An edge's place among others, which does not depend on when it arrived.
struct EdgeOrder {
  Time time = 0;
  uint32_t content = 0;  // A hash of its ends and values.
  uint32_t event = 0;    // Tells apart edges that are otherwise alike.

  auto operator<=>(const EdgeOrder&) const = default;
};

// The edges of one kind at one end of one node, oldest first. Finding a time costs the logarithm of
// its distance from the newest edge, whatever the length.
class EdgeList {
 public:
  explicit EdgeList(int values) : stride_(kHeaderWords + values) {}

  int64_t size() const { return size_; }
  Time time(int64_t edge) const { return order(edge).time; }
  NodeId other_end(int64_t edge) const { return words(edge)[kHeaderWords - 1]; }
  // Its float32 values.
  std::span<const std::byte> values(int64_t edge) const {
    return std::as_bytes(std::span(words(edge) + kHeaderWords, words(edge + 1)));
  }

  // How many of the first `among` edges are from `moment` or earlier.
  int64_t count_until(Time moment, int64_t among) const;
  int64_t count_until(Time moment) const { return count_until(moment, size_); }

  // Whether it has an edge that differs from this one only in its time, and by at most `leeway`.
  bool has_near(EdgeOrder place, Time leeway) const;

  // Each moves the edges that come after this one, and is false if there was nothing to do.
  bool insert(EdgeOrder place, NodeId other_end, std::span<const float> values);
  bool remove(EdgeOrder place);
  void drop_until(Time moment);

  // Asks the processor for the edges that a search starts with: the oldest, and the newest ones.
  void prefetch() const;

  int64_t bytes() const { return static_cast<int64_t>(words_.capacity() * sizeof(uint32_t)); }

 private:
  static constexpr uint32_t kHeaderWords = 5;  // The order, then the other end.

  const uint32_t* words(int64_t edge) const { return words_.data() + (dropped_ + edge) * stride_; }
  EdgeOrder order(int64_t edge) const;
  // The number of the first edges, for which `holds` does.
  template <class Holds>
  int64_t count_while(Holds holds, int64_t among) const;

  std::vector<uint32_t> words_;
  int64_t dropped_ = 0;  // Edges at the start of words_ that have expired.
  int64_t size_ = 0;
  uint32_t stride_;
};

}  // namespace tael::graph
