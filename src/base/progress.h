#pragma once

#include <cstdint>
#include <functional>
#include <string_view>
#include <utility>

// Long work says how far it has come to whoever listens on its thread. A listener may stop the work
// by throwing, so progress is reported only where an exception is safe and is not swallowed.

namespace tael {

struct Progress {
  std::string_view stage;  // "scoring", "reading".
  int64_t rows = 0;
  double share = -1;  // From 0 to 1, or negative where the whole is unknown.
};

// While it lives, it hears what this thread reports.
class ProgressListener {
 public:
  explicit ProgressListener(std::function<void(const Progress&)> hear)
      : hear_(std::move(hear)), outer_(std::exchange(current, this)) {}
  ~ProgressListener() { current = outer_; }
  ProgressListener(const ProgressListener&) = delete;
  ProgressListener& operator=(const ProgressListener&) = delete;

 private:
  friend void report_progress(const Progress& progress);

  static inline thread_local ProgressListener* current = nullptr;

  std::function<void(const Progress&)> hear_;
  ProgressListener* outer_;
};

// Call it for every few thousand rows, on the thread that began the work. On others it does
// nothing.
inline void report_progress(const Progress& progress) {
  if (ProgressListener::current != nullptr) ProgressListener::current->hear_(progress);
}

}  // namespace tael
