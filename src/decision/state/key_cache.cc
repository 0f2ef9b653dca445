#include "decision/state/key_cache.h"

#include <algorithm>

#include "base/status.h"

namespace tael::decision {

void CachedKey::add(const Event& event) {
  ++unfolded;
  if (event.time >= loaded_from && !attempt([&] { events.add(event); }).ok()) unload();
}

void Stripe::catch_up(uint64_t epoch, uint64_t committed) {
  // Any key is read from the disk in microseconds, so few are worth their room. But a request
  // reads all of an entity's keys, which lie in one stripe, so the latest entity keeps all of its.
  constexpr size_t kKeysKept = 3;

  if (epoch != epoch_) {
    epoch_ = epoch;
    answers.clear();
    keys_.clear();
  }
  const auto is_durable = [&](const auto& pending) { return pending.write <= committed; };
  std::erase_if(answers, is_durable);
  size_t kept = 0;
  for (auto cached = keys_.begin(); cached != keys_.end();) {
    std::erase_if(cached->pending, is_durable);
    if (cached->folding != 0 && cached->folding <= committed) {
      cached->folding = 0;
      cached->unload();
    }
    const bool has_room =
        ++kept <= kKeysKept || entity_in_key(cached->key) == entity_in_key(keys_.front().key);
    cached = has_room || !cached->pending.empty() ? std::next(cached) : keys_.erase(cached);
  }
}

CachedKey& Stripe::key(const std::string& digest) {
  const auto found = std::ranges::find(keys_, digest, &CachedKey::key);
  if (found == keys_.end()) return keys_.emplace_front(CachedKey{digest});
  keys_.splice(keys_.begin(), keys_, found);
  return keys_.front();
}

}  // namespace tael::decision
