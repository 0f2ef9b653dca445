#include "decision/log/posting_set.h"

namespace tael::decision {

// Within an index, the leading bits never fall as the postings rise.
PostingSet::Sought PostingSet::seek(const Posting& posting) {
  if (posting.index == Posting::Index::Ids)
    return {static_cast<uint64_t>(posting.id) ^ uint64_t{1} << 63, posting};
  uint64_t first_bytes = 0;
  posting.key.copy(reinterpret_cast<char*>(&first_bytes), sizeof first_bytes);
  return {__builtin_bswap64(first_bytes), posting};
}

size_t PostingSet::part_of(const Sought& sought) {
  return static_cast<size_t>(sought.posting.index) << kLeadingBits |
         sought.leading >> (64 - kLeadingBits);
}

void PostingSet::insert(Posting posting) {
  const Sought sought = seek(posting);
  Part& part = parts_[part_of(sought)];
  const std::lock_guard lock(part.mutex);
  if (part.postings.emplace(sought.leading, std::move(posting)).second) ++size_;
}

void PostingSet::erase(const Posting& posting) {
  const Sought sought = seek(posting);
  Part& part = parts_[part_of(sought)];
  const std::lock_guard lock(part.mutex);
  const auto found = part.postings.find(sought);
  if (found == part.postings.end()) return;
  part.postings.erase(found);
  --size_;
}

void PostingSet::erase_of_entries(int64_t first, int64_t last) {
  for (Part& part : parts_) {
    const std::lock_guard lock(part.mutex);
    size_ -= std::erase_if(part.postings, [&](const Ranked& each) {
      return first <= each.second.sequence && each.second.sequence <= last;
    });
  }
}

std::vector<Posting> PostingSet::find(const Posting& first) const {
  std::vector<Posting> found;
  const Sought sought = seek(first);
  const Part& part = parts_[part_of(sought)];
  const std::lock_guard lock(part.mutex);
  for (auto each = part.postings.lower_bound(sought);
       each != part.postings.end() && each->second.is_under_same_key(first); ++each)
    found.push_back(each->second);
  return found;
}

std::vector<Posting> PostingSet::after(const std::optional<Posting>& last, size_t count) const {
  std::vector<Posting> found;
  const size_t first_part = last ? part_of(seek(*last)) : 0;
  for (size_t at = first_part; at < parts_.size() && found.size() < count; ++at) {
    const Part& part = parts_[at];
    const std::lock_guard lock(part.mutex);
    for (auto each = last && at == first_part ? part.postings.upper_bound(seek(*last))
                                              : part.postings.begin();
         each != part.postings.end() && found.size() < count; ++each)
      found.push_back(each->second);
  }
  return found;
}

}  // namespace tael::decision
