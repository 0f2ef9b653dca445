#pragma once

#include <cstdint>

#include "base/clock.h"

namespace tael::cli {

// One line on standard error, drawn only on a terminal and only once the work has taken a while.
class ProgressBar {
 public:
  explicit ProgressBar(bool wanted);
  ~ProgressBar() { erase(); }
  ProgressBar(const ProgressBar&) = delete;
  ProgressBar& operator=(const ProgressBar&) = delete;

  // `share` is from 0 to 1, or negative if it is unknown.
  void update(int64_t rows, double share);
  // Before anything else is printed.
  void erase();

 private:
  bool enabled_;
  bool drawn_ = false;
  TimePoint start_ = Clock::now();
  TimePoint last_drawn_ = start_;
};

}  // namespace tael::cli
