#include "serving/scheduler/length_buckets.h"

#include <algorithm>
#include <bit>

namespace tael::serving {
namespace {

constexpr size_t kRemembered = 512;
constexpr size_t kMoveEvery = 64;
constexpr double kMostPadding = 0.2;  // As a share of a bucket's padded size.

}  // namespace

void LengthBuckets::observe(int64_t length) {
  if (recent_.size() < kRemembered)
    recent_.push_back(length);
  else
    recent_[seen_ % kRemembered] = length;
  if (++seen_ % kMoveEvery == 0) move_edges();
}

// Each bucket takes longer lengths for as long as padding all of it to the longest stays cheap, and
// none is more than doubled.
void LengthBuckets::move_edges() {
  std::vector<int64_t> lengths = recent_;
  std::ranges::sort(lengths);
  edges_.clear();
  size_t first = 0;
  double real = 0;
  for (size_t i = 0; i < lengths.size(); ++i) {
    const double padded = static_cast<double>(lengths[i]) * (i - first + 1);
    const bool wasteful = real + lengths[i] < (1 - kMostPadding) * padded;
    if (i > first && lengths[i] > lengths[i - 1] && (wasteful || lengths[i] > 2 * lengths[first])) {
      edges_.push_back(lengths[i - 1]);
      first = i;
      real = 0;
    }
    real += lengths[i];
  }
  edges_.push_back(lengths.back());
}

int LengthBuckets::bucket_of(int64_t length) const {
  const auto edge = std::ranges::lower_bound(edges_, length);
  if (edge != edges_.end()) return edge - edges_.begin();
  return edges_.size() + std::bit_width(static_cast<uint64_t>(length - 1));  // By powers of two.
}

}  // namespace tael::serving
