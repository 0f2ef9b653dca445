#include "decision/log/posting_set.h"

namespace tael::decision {

// It never falls as the postings rise.
size_t PostingSet::part_of(const Posting& posting) {
  const auto byte = [&](size_t at) -> uint64_t {
    return at < posting.key.size() ? static_cast<unsigned char>(posting.key[at]) : 0;
  };
  const uint64_t leading = posting.index == Posting::Index::Ids
                               ? static_cast<uint64_t>(posting.id) ^ uint64_t { 1 } << 63
                               : byte(0) << 56 | byte(1) << 48;
  return static_cast<size_t>(posting.index) << kLeadingBits | leading >> (64 - kLeadingBits);
}

void PostingSet::insert(Posting posting) {
  Part& part = parts_[part_of(posting)];
  const std::lock_guard lock(part.mutex);
  if (part.postings.insert(std::move(posting)).second) ++size_;
}

void PostingSet::erase(const Posting& posting) {
  Part& part = parts_[part_of(posting)];
  const std::lock_guard lock(part.mutex);
  size_ -= part.postings.erase(posting);
}

void PostingSet::erase_of_entries(int64_t first, int64_t last) {
  for (Part& part : parts_) {
    const std::lock_guard lock(part.mutex);
    size_ -= std::erase_if(part.postings, [&](const Posting& posting) {
      return first <= posting.sequence && posting.sequence <= last;
    });
  }
}

std::vector<Posting> PostingSet::find(const Posting& first) const {
  std::vector<Posting> found;
  const Part& part = parts_[part_of(first)];
  const std::lock_guard lock(part.mutex);
  for (auto each = part.postings.lower_bound(first);
       each != part.postings.end() && each->is_under_same_key(first); ++each)
    found.push_back(*each);
  return found;
}

std::vector<Posting> PostingSet::after(const std::optional<Posting>& last, size_t count) const {
  std::vector<Posting> found;
  for (size_t at = last ? part_of(*last) : 0; at < parts_.size() && found.size() < count; ++at) {
    const Part& part = parts_[at];
    const std::lock_guard lock(part.mutex);
    for (auto each = last ? part.postings.upper_bound(*last) : part.postings.begin();
         each != part.postings.end() && found.size() < count; ++each)
      found.push_back(*each);
  }
  return found;
}

}  // namespace tael::decision
