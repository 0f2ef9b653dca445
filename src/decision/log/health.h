#pragma once

#include <atomic>
#include <functional>
#include <map>
#include <mutex>
#include <string>

#include <sys/types.h>

namespace tael::decision {

// Whether a state folder can still be trusted with records. Safe to share among threads.
//
// Some faults cannot be undone by trying again. After a failed sync the kernel forgets which pages
// never reached the disk, a damaged page stays damaged, and writes to a file that has been removed
// succeed and are lost. The first such fault stops the folder for the life of the process.
class Health {
 public:
  using Warn = std::function<void(const std::string& message)>;

  // `warn` may be empty.
  explicit Health(Warn warn) : warn_(std::move(warn)) {}

  void warn(const std::string& message) const;

  // Only the first reason is kept and reported.
  void stop(const std::string& reason);
  bool has_stopped() const { return has_stopped_; }
  // Throws Unavailable, with the reason, if the folder has stopped.
  void require_running() const;

  // From now on, check_files() expects this path to name the file that it names now.
  void watch(const std::string& path);
  // Stops the folder if a watched file has been removed or replaced.
  void check_files();

 private:
  const Warn warn_;
  std::atomic<bool> has_stopped_ = false;
  mutable std::mutex mutex_;
  std::string reason_;
  std::map<std::string, std::pair<dev_t, ino_t>> watched_;
};

}  // namespace tael::decision
