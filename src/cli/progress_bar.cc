#include "cli/progress_bar.h"

#include <cstdio>
#include <string>
#include <utility>

#include <fmt/core.h>
#include <unistd.h>

namespace tael::cli {

ProgressBar::ProgressBar(bool wanted) : enabled_(wanted && isatty(STDERR_FILENO) != 0) {}

void ProgressBar::update(int64_t rows, double share) {
  if (!enabled_) return;
  const TimePoint now = Clock::now();
  if (now - last_drawn_ < std::chrono::milliseconds(200)) return;
  last_drawn_ = now;
  drawn_ = true;

  const double seconds = to_seconds(now - start_);
  std::string line = fmt::format("{} rows, {:.0f} a second", rows, rows / seconds);
  if (share > 0) {
    constexpr int kWidth = 20;
    line = fmt::format("[{:<{}}] {:3.0f}%  {}, {:.0f} s left",
                       std::string(static_cast<size_t>(share * kWidth), '#'), kWidth, 100 * share,
                       line, seconds * (1 - share) / share);
  }
  fmt::print(stderr, "\r{}\x1b[K", line);
}

void ProgressBar::erase() {
  if (std::exchange(drawn_, false)) std::fputs("\r\x1b[K", stderr);
}

}  // namespace tael::cli
