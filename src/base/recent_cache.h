#pragma once

#include <mutex>
#include <optional>
#include <string>
#include <utility>

#include "base/strings.h"

namespace tael {

// The values that were last stored, by name, in a bounded amount of memory. It has two generations:
// when the newer is full it becomes the older, and the older is dropped. Safe to share among
// threads.
template <class Value>
class RecentCache {
 public:
  explicit RecentCache(size_t most_bytes) : generation_bytes_(most_bytes / 2) {}

  std::optional<Value> find(const std::string& name) const {
    const std::lock_guard lock(mutex_);
    for (const TextMap<Value>* generation : {&newer_, &older_}) {
      if (const auto found = generation->find(name); found != generation->end())
        return found->second;
    }
    return std::nullopt;
  }

  // `bytes` is what the value holds outside itself.
  void store(const std::string& name, Value value, size_t bytes) {
    constexpr size_t kBytesOfEntry = 64 + sizeof(Value);
    TextMap<Value> dropped;  // Freed once the lock is.
    const std::lock_guard lock(mutex_);
    if (newer_bytes_ >= generation_bytes_) {
      dropped = std::exchange(older_, std::exchange(newer_, {}));
      newer_bytes_ = 0;
    }
    const auto [entry, is_new] = newer_.insert_or_assign(name, std::move(value));
    newer_bytes_ += bytes + (is_new ? name.size() + kBytesOfEntry : 0);
  }

 private:
  const size_t generation_bytes_;
  mutable std::mutex mutex_;
  size_t newer_bytes_ = 0;
  TextMap<Value> newer_;
  TextMap<Value> older_;
};

}  // namespace tael
