#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

namespace tael::serving {

// Groups lengths that can share a batch with little padding. The edges follow recent traffic.
class LengthBuckets {
 public:
  void observe(int64_t length);

  // Lengths with the same result belong together.
  int bucket_of(int64_t length) const;

 private:
  void move_edges();

  std::vector<int64_t> recent_;  // A ring.
  size_t seen_ = 0;
  std::vector<int64_t> edges_;  // The longest of each bucket, ascending.
};

}  // namespace tael::serving
