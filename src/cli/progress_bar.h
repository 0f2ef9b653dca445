#pragma once

#include <cstdint>

#include "base/clock.h"
#include "base/progress.h"

namespace tael::cli {

// Shows the progress that this thread reports, as one line on standard error. It is drawn only on a
// terminal, and only once the work has taken a while.
class ProgressBar {
 public:
  explicit ProgressBar(bool wanted);
  ~ProgressBar() { erase(); }
  ProgressBar(const ProgressBar&) = delete;
  ProgressBar& operator=(const ProgressBar&) = delete;

  // Before anything else is printed.
  void erase();

 private:
  // `share` is from 0 to 1, or negative if it is unknown.
  void update(int64_t rows, double share);

  bool enabled_;
  bool drawn_ = false;
  TimePoint start_ = Clock::now();
  TimePoint last_drawn_ = start_;
  ProgressListener listener_{[this](const Progress& now) { update(now.rows, now.share); }};
};

}  // namespace tael::cli
