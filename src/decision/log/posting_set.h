#pragma once

#include <atomic>
#include <mutex>
#include <optional>
#include <set>
#include <vector>

#include "decision/log/posting.h"

namespace tael::decision {

// Postings in their order. Safe to share among threads.
//
// Keys are digests, so their first bits spread them over many small sets. A search then seldom
// misses the cache, or waits for the thread that writes.
class PostingSet {
 public:
  void insert(Posting posting);
  void erase(const Posting& posting);
  // Those that come from the entries `first` to `last`.
  void erase_of_entries(int64_t first, int64_t last);

  // Those from `first` on that have its key.
  std::vector<Posting> find(const Posting& first) const;
  // Up to `count` of those after `last`, or of all if there is no `last`.
  std::vector<Posting> after(const std::optional<Posting>& last, size_t count) const;
  size_t size() const { return size_; }

 private:
  static constexpr int kLeadingBits = 10;

  // A posting after its leading bits, which settle most comparisons without a visit to its key.
  using Ranked = std::pair<uint64_t, Posting>;
  struct Sought {
    uint64_t leading;
    const Posting& posting;
  };
  struct Order {
    using is_transparent = void;
    bool operator()(const auto& a, const auto& b) const {
      const auto& [a_leading, a_posting] = a;
      const auto& [b_leading, b_posting] = b;
      return a_leading != b_leading ? a_leading < b_leading : a_posting < b_posting;
    }
  };
  struct Part {
    mutable std::mutex mutex;
    std::set<Ranked, Order> postings;
  };

  static Sought seek(const Posting& posting);
  static size_t part_of(const Sought& sought);

  std::vector<Part> parts_{size_t{Posting::kIndexes} << kLeadingBits};
  std::atomic<size_t> size_ = 0;
};

}  // namespace tael::decision
