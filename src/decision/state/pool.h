#pragma once

#include <functional>
#include <memory>
#include <mutex>
#include <vector>

namespace tael::decision {

// Things that are costly to make and serve one thread at a time. Safe to share among threads.
template <class T>
class Pool {
 public:
  struct GiveBack {
    Pool* pool;
    void operator()(T* item) const {
      const std::lock_guard lock(pool->mutex_);
      pool->idle_.emplace_back(item);
    }
  };
  // It must not outlive the pool.
  using Loan = std::unique_ptr<T, GiveBack>;

  explicit Pool(std::function<std::unique_ptr<T>()> make) : make_(std::move(make)) {}

  Loan borrow() {
    std::unique_lock lock(mutex_);
    if (idle_.empty()) {
      lock.unlock();
      return {make_().release(), {this}};
    }
    Loan loan(idle_.back().release(), {this});
    idle_.pop_back();
    return loan;
  }

 private:
  std::function<std::unique_ptr<T>()> make_;
  std::mutex mutex_;
  std::vector<std::unique_ptr<T>> idle_;
};

}  // namespace tael::decision
