#include "decision/state/key_cache.h"

#include <algorithm>

namespace tael::decision {

void Stripe::catch_up(uint64_t epoch, uint64_t committed) {
  // A quiet key is read from the disk in microseconds, so it is busy keys that are worth their
  // room.
  constexpr size_t kQuietKeysKept = 2;
  constexpr size_t kBusyKeysKept = 4;
  constexpr size_t kBusyEvents = 64;

  if (epoch != epoch_) {
    epoch_ = epoch;
    answers.clear();
    keys_.clear();
  }
  const auto is_durable = [&](const auto& pending) { return pending.write <= committed; };
  std::erase_if(answers, is_durable);
  size_t quiet = 0;
  size_t busy = 0;
  for (auto cached = keys_.begin(); cached != keys_.end();) {
    std::erase_if(cached->pending, is_durable);
    const bool has_room = cached->events.all().size() < kBusyEvents ? ++quiet <= kQuietKeysKept
                                                                    : ++busy <= kBusyKeysKept;
    cached = has_room || !cached->pending.empty() ? std::next(cached) : keys_.erase(cached);
  }
}

CachedKey* Stripe::find(const std::string& digest) {
  const auto found = std::ranges::find(keys_, digest, &CachedKey::key);
  if (found == keys_.end()) return nullptr;
  keys_.splice(keys_.begin(), keys_, found);
  return &keys_.front();
}

CachedKey& Stripe::key(const std::string& digest) {
  CachedKey* cached = find(digest);
  return cached != nullptr ? *cached : keys_.emplace_front(CachedKey{digest});
}

}  // namespace tael::decision
