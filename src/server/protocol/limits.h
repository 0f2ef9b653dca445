#pragma once

#include <atomic>
#include <cstdint>

#include "base/clock.h"

namespace tael::server {

// docs/guides/security.md states these, and what happens at each.
struct Limits {
  int64_t http_body = int64_t{64} << 20;  // Compressed or inflated.
  int64_t grpc_message = int64_t{512} << 20;
  int64_t headers = 32 << 10;
  int64_t connections = 10'000;
  Duration receive_time = std::chrono::seconds(30);  // From a request's first byte to its last.
  Duration idle_time = std::chrono::hours(1);        // Between requests.
};

// Bounds the memory that all the requests still arriving take together.
class UploadBudget {
 public:
  explicit UploadBudget(int64_t bytes) : left_(bytes) {}

  // One connection's part of it.
  class Share {
   public:
    explicit Share(UploadBudget& budget) : budget_(budget) {}
    ~Share() { resize(0); }
    Share(const Share&) = delete;
    Share& operator=(const Share&) = delete;

    // False if that overdraws the budget. A small request is free, so it is never refused.
    bool grow(int64_t bytes) { return resize(size_ + bytes); }
    bool resize(int64_t bytes) {
      size_ = bytes;
      if (bytes <= kFree) bytes = 0;
      const int64_t growth = bytes - held_;
      held_ = bytes;
      return growth == 0 || budget_.left_.fetch_sub(growth) >= growth || growth < 0;
    }

   private:
    static constexpr int64_t kFree = 64 << 10;

    UploadBudget& budget_;
    int64_t size_ = 0;
    int64_t held_ = 0;  // Of the budget.
  };

 private:
  std::atomic<int64_t> left_;
};

}  // namespace tael::server
